"""This is the host's own process. `starting` runs it, with the descriptors of the socket and the lock as arguments."""

import os
import sys

if __name__ == "__main__":
    socket_descriptor = int(sys.argv[1])
    lock_descriptor = int(sys.argv[2])

    # After the fork the host is no child of the client, and so outlives whatever ends the client's tree.
    host_pid = os.fork()
    if host_pid:
        os.pwrite(lock_descriptor, b"%d\n" % host_pid, 0)
        os._exit(0)

    from .server import main  # The client waits for the fork, and need not wait for the engine to load.

    main(socket_descriptor, lock_descriptor)
