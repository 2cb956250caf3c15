"""One holder at a time has a file's lock."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentshell_core.model.errors import LockHeld
from agentshell_core.system.file_locks import FileLock, file_lock, is_locked, wait_for_lock

from ..helpers import held_by_another_process


def test_a_second_holder_gets_the_lock_only_after_its_release(tmp_path):
    path = tmp_path / "new folder/lock"
    first = FileLock(path)
    second = FileLock(path)
    assert first.try_acquire()
    assert first.try_acquire()
    assert not second.try_acquire()
    second.release()
    assert is_locked(path)
    first.release()
    assert not is_locked(path)
    assert second.try_acquire()
    second.release()


def test_a_wait_with_a_limit_names_the_file_and_a_failure_frees_the_lock(tmp_path):
    path = tmp_path / "lock"
    too_long = pytest.raises(LockHeld, match=r"Another command or task has held the lock .*lock for over 0.05 s")
    with too_long, file_lock(path), file_lock(path, seconds=0.05):
        pytest.fail("Two blocks have held the lock at once.")
    assert not is_locked(path)


def test_a_wait_that_reaches_its_limit_names_the_holder(tmp_path):
    path = tmp_path / "lock"
    with held_by_another_process(path) as holder, pytest.raises(LockHeld, match=f"Process {holder.pid} has held"):
        wait_for_lock(path, FileLock(path).try_acquire, seconds=0.05)


def test_threads_take_turns_even_if_each_removes_the_file(tmp_path):
    path = tmp_path / "lock"
    inside = threading.Lock()

    def is_alone(_):
        with file_lock(path):
            alone = inside.acquire(blocking=False)
            has_its_file = path.exists()
            if alone:
                inside.release()
            path.unlink(missing_ok=True)
        return alone and has_its_file

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(is_alone, range(400)))
