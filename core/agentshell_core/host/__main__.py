"""The host's own process. `starting` runs it, with the descriptors of the socket and the lock as arguments."""

import os
import sys

if __name__ == "__main__":
    if os.fork():  # So that it is no child of the client, and outlives whatever ends the client's tree.
        os._exit(0)
    from .server import main

    main(*map(int, sys.argv[1:]))
