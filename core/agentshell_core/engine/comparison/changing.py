"""This module is the one way by which a command that is given an id gets to change a comparison.

A comparison has one writer, which is whoever holds its lock. `changing_comparison` finds one of four cases:

- A task of this engine has the comparison open. The command uses that task's runner.
- Nobody has it. The command takes the lock, reads the comparison, and gets a runner of its own.
- A task of another process has it open. `handlers.handle` sends the whole command to that process.
- Another command has it. `handlers.handle` tries again for a moment, and then raises ComparisonBusy.

In the last two cases the handler runs again from its start, so it must change nothing before it enters the block.
"""

import contextlib
from collections.abc import AsyncIterator, Iterator

from ...model.errors import ComparisonBusy, UsageError
from ...system.threads import in_thread
from ..engine import Engine
from ..references import Referent, resolve
from .chosen_work import ChosenWork, work_of
from .runner import ComparisonRunner
from .writer import ComparisonWriter


@contextlib.asynccontextmanager
async def changing_comparison(
    engine: Engine, comparison_id: str, *, runs_checks: bool = False
) -> AsyncIterator[ComparisonRunner]:
    """Give the one runner that may change this comparison within the block.

    With `runs_checks`, an open task shows that it is checking meanwhile, and stopping the task ends the block.
    """
    runner = engine.services.open_comparisons.get(comparison_id)
    if runner:
        with runner.borrowed(), shown_as_checking(engine, comparison_id, runs_checks):
            yield runner
        return
    if engine.serves_another_process:
        # This process may be about to end, so the sender had better take the lock itself.
        raise ComparisonBusy(f"The task of comparison {comparison_id} is being opened or closed.")

    async with contextlib.AsyncExitStack() as until_done:
        writer = ComparisonWriter(engine.services, comparison_id, is_task=False)
        until_done.push_async_callback(writer.close)
        comparison = await writer.read()
        if comparison is None:
            raise UsageError(f"Comparison {comparison_id} has been deleted.")
        runner = ComparisonRunner(engine.services, comparison, writer=writer)
        until_done.push_async_callback(runner.close)
        yield runner


@contextlib.asynccontextmanager
async def changing_work(
    engine: Engine, reference: str, cwd: str, *, runs_checks: bool = False
) -> AsyncIterator[tuple[ChosenWork, ComparisonRunner | None]]:
    """Give the work that an id means, and the runner of its comparison. Work that is in none has no runner."""
    referent = await resolve_id(engine, reference)
    if referent.comparison is None:
        yield await read_work(engine, referent, cwd), None
        return
    async with changing_comparison(engine, referent.comparison.id, runs_checks=runs_checks) as runner:
        # What was read before the lock was ours may be out of date.
        referent = referent._replace(comparison=runner.comparison.copy())
        yield await read_work(engine, referent, cwd), runner


@contextlib.contextmanager
def shown_as_checking(engine: Engine, comparison_id: str, runs_checks: bool = True) -> Iterator[None]:
    """Have the comparison's task, if it is open, show that it is checking. Stopping the task ends the block."""
    with contextlib.ExitStack() as until_done:
        for view in engine.services.updates.view.tasks.values():
            if runs_checks and view.comparison.id == comparison_id:
                until_done.enter_context(engine.task(view.id).checking())
                break
        yield


# Reading needs no lock, and waits for nobody: the writer stores each change as it makes it.


async def resolve_id(engine: Engine, reference: str) -> Referent:
    """Return what an id stands for, among what is stored and what this engine has open."""
    services = engine.services
    open_comparisons = {key: runner.comparison.copy() for key, runner in services.open_comparisons.items()}
    return await in_thread(resolve, services.catalog, reference, open_comparisons)


async def read_work(engine: Engine, referent: Referent, cwd: str) -> ChosenWork:
    """Return the work that a resolved id means."""
    return await in_thread(work_of, engine.services.store, referent, cwd, engine.busy_sessions())


async def find_work(engine: Engine, reference: str, cwd: str) -> ChosenWork:
    """Return the work that an id means, for a command that leaves the comparison as it is."""
    return await read_work(engine, await resolve_id(engine, reference), cwd)
