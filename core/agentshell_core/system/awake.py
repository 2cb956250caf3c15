"""This module tells the time for timeouts. It leaves out the time during which this process was suspended.

A process is suspended while the machine sleeps, and after Ctrl+Z or SIGSTOP. It reads no output then, so an agent would
seem silent and a check slow. The system's monotonic clock runs on while a process is stopped, and SIGSTOP cannot be
caught. So a thread reads that clock every second, and a much longer gap between two readings is taken for a suspension.
"""

import threading
import time

_HEARTBEAT_SECONDS = 1.0
_LONGEST_GAP_WHILE_AWAKE = 2.0


class AwakeClock:
    """This clock adds up the gaps between its readings, except those that are too long to have been spent awake."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last_reading = time.monotonic()
        self._seconds_awake = 0.0
        self._heartbeat: threading.Thread | None = None

    def now(self) -> float:
        """Return the seconds awake since some fixed moment.

        Whoever reads first after a suspension finds the gap, so nobody has to wait for the heartbeat.
        """
        with self._lock:
            reading = time.monotonic()
            gap = reading - self._last_reading
            self._last_reading = reading
            if 0 < gap <= _LONGEST_GAP_WHILE_AWAKE:
                self._seconds_awake += gap
            if self._heartbeat is None:
                self._heartbeat = threading.Thread(target=self._keep_reading, name="awake-clock", daemon=True)
                self._heartbeat.start()
            return self._seconds_awake

    def _keep_reading(self) -> None:
        while True:
            time.sleep(_HEARTBEAT_SECONDS)
            self.now()


now = AwakeClock().now
