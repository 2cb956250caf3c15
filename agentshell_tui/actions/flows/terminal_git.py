"""Running git on the user's terminal, where a hook can print and a key can ask for its passphrase."""

import contextlib
import sys
from collections.abc import Callable
from typing import TypeVar

import anyio.to_thread

from agentshell_core.model.errors import AgentShellError
from agentshell_core.model.text import inert

from ...base_app import BaseApp

T = TypeVar("T")


async def run_git_work(
    ui: BaseApp, root: str, work: Callable[[bool], T], has_failed: Callable[[T], bool] = lambda _: False
) -> T:
    """Run blocking work that commits in the checkout at `root`, and tell it whether it has the terminal.

    The screen makes way only if the user has hooks or signs. After a failure, what git printed stays until Enter.
    """
    from agentshell_core.client import committing  # It loads our git code, which would slow the start.

    if ui.is_headless or not await anyio.to_thread.run_sync(committing.needs_terminal, root):
        return await anyio.to_thread.run_sync(work, False)

    def work_and_show_failure() -> T:
        try:
            result = work(True)
        except AgentShellError as error:
            _wait_for_enter(f"{error}\n")
            raise
        if has_failed(result):
            _wait_for_enter("Nothing was committed. ")
        return result

    return ui.suspended(work_and_show_failure)


def _wait_for_enter(words: str) -> None:
    print(f"\n{inert(words)}Press Enter to go back.", file=sys.__stderr__, flush=True)
    with contextlib.suppress(OSError):
        sys.stdin.readline()
