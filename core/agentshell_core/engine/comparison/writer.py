"""This module stores a comparison on behalf of whoever holds its lock. Nothing else in the engine stores one."""

import os
from collections.abc import Callable
from functools import partial

import anyio

from ...model.comparison import Comparison
from ...model.errors import StoreError
from ...store import comparisons
from ...store.locks import ComparisonLock, LockHolder
from ...system.threads import even_if_cancelled, in_thread
from ..forwarding import ComparisonHeld
from ..services import Services


class ComparisonWriter:
    """This holds one comparison's lock, from `lock` or its first write until `close`.

    The writer of an open task names a socket in the lock, so that other processes can send it their commands.
    """

    def __init__(self, services: Services, comparison_id: str, *, is_task: bool) -> None:
        self.is_task = is_task
        self._services = services
        self._comparison_id = comparison_id
        self._lock = ComparisonLock(services.data, comparison_id)
        self._has_lock = False
        self._is_closed = False
        self._writing = anyio.Lock()

    async def lock(self) -> None:
        """Take the comparison's lock. Raise ComparisonHeld at once if somebody else has it."""
        if self._has_lock:
            return
        socket = None
        if self.is_task:
            socket = await self._services.forwarder.listen()
        holder = LockHolder(os.getpid(), self.is_task, socket)
        try:
            self._has_lock = await even_if_cancelled(self._lock.try_acquire, holder)
        except OSError as error:
            raise StoreError(f"Cannot lock comparison {self._comparison_id}: {error}.") from None
        if not self._has_lock:
            raise ComparisonHeld(self._comparison_id, self._lock.holder())

    async def read(self) -> Comparison | None:
        """Take the lock and return the stored comparison, which from now on nobody else changes."""
        await self.lock()
        return await in_thread(comparisons.find_comparison, self._services.store, self._comparison_id)

    async def save(self, comparison: Comparison, *, erase_old_text: bool = False) -> None:
        store = self._services.store
        await self._write(partial(comparisons.save_comparison, store, comparison.copy(), erase_old_text=erase_old_text))

    async def save_with_pick(self, comparison: Comparison, session: str) -> None:
        await self._write(partial(comparisons.save_with_pick, self._services.store, comparison.copy(), session))

    async def delete(self) -> None:
        await self._write(partial(comparisons.delete_comparison, self._services.store, self._comparison_id))

    async def _write(self, write: Callable[[], None]) -> None:
        """Write after all earlier writes. A cancellation does not stop it, or the store would lag behind the view."""
        with anyio.CancelScope(shield=True):
            async with self._writing:
                if self._is_closed:
                    raise StoreError(f"Comparison {self._comparison_id} has been closed.")
                await self.lock()
                await in_thread(write)

    async def close(self) -> None:
        """Free the lock, once the writes under way are done."""
        with anyio.CancelScope(shield=True):
            async with self._writing:
                self._is_closed = True
                self._lock.release()
