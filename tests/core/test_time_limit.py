"""A time limit counts only the time during which the process is awake."""

import anyio
import pytest

from agentshell_core.system import awake
from agentshell_core.system.threads import time_limit


async def test_a_block_that_takes_too_long_is_cancelled():
    with pytest.raises(TimeoutError):
        async with time_limit(0.01):
            await anyio.sleep_forever()


async def test_a_block_outlasts_its_limit_while_the_process_is_suspended(monkeypatch):
    monkeypatch.setattr(awake, "now", lambda: 0.0)  # This clock stands still during a suspension.
    has_finished = False
    async with time_limit(0.001):
        await anyio.sleep(0.02)
        has_finished = True
    assert has_finished


async def test_an_error_of_the_block_is_raised_as_itself():
    with pytest.raises(KeyError):
        async with time_limit(60):
            raise KeyError
