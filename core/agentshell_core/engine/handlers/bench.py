"""This module handles the commands about benches. `model/commands/bench.py` says what each does.

`ps` and `sessions list` only list benches, and would start more slowly with all that finds or runs one. So the handlers
that need that import it themselves.
"""

import anyio
from msgspec.structs import replace

from ...model.bench import Attempt, Bench
from ...model.bench_runs import (
    AttemptDetails,
    BenchPlan,
    BenchRequest,
    SearchResult,
    listed,
    machines_of,
    request_of,
    summary_of,
)
from ...model.commands.bench import (
    FindBench,
    FollowBench,
    FollowSearch,
    ListBenches,
    NoteBenchAsSeen,
    PlanBench,
    PrepareForBench,
    PrepareForBenchTask,
    ReadAttempt,
    ReadAttemptHere,
    ReadBench,
    ResumeBench,
    RunBenchAttempt,
    SearchForTasks,
    StartBench,
    StopBench,
    SummariseBenches,
)
from ...model.errors import UsageError
from ...model.tasks import TaskSummary
from ...policy.options import directory
from ...store import benches
from ...store.locks import BenchLock
from ...system.files import project_root
from ...system.threads import in_thread
from ..engine import Engine
from . import handler

_SECONDS_BETWEEN_READINGS = 0.5  # Of a bench that another process runs.


# Reading.


async def _whole_id(engine: Engine, reference: str) -> str:
    from .. import references  # See the module's docstring.

    if reference in engine.services.benches.runners:
        return reference
    bench_id = await in_thread(references.bench_id, engine.services.store, reference)
    if bench_id is None:
        raise UsageError(f"No bench has the id {reference!r}. See: agentshell ps")
    return bench_id


async def _present(engine: Engine, bench_id: str) -> Bench:
    """Return a bench as it is now. One that is ending is returned once it is stored and free."""
    running = engine.services.benches
    await running.changed.until(lambda: bench_id not in running.runners or running.runners[bench_id].bench.is_at_work)
    if bench_id in running.runners:
        return running.runners[bench_id].bench.copy()
    return await in_thread(benches.read, engine.services.data, bench_id)


async def _all(engine: Engine) -> list[Bench]:
    stored = await in_thread(benches.load_all, engine.services.data)
    return [await _present(engine, bench.id) if bench.is_at_work else bench for bench in stored]


@handler
async def list_benches(engine: Engine, command: ListBenches) -> list[Bench]:
    found = await _all(engine)
    if command.cwd is None:
        return found
    project = project_root(directory(command.cwd))
    return [bench for bench in found if project_root(bench.cwd) == project]


@handler
async def summarise_benches(engine: Engine, command: SummariseBenches) -> list[TaskSummary]:
    return [summary_of(bench) for bench in listed(await _all(engine))]


@handler
async def note_bench_as_seen(engine: Engine, command: NoteBenchAsSeen) -> None:
    bench_id = await _whole_id(engine, command.reference)
    async with engine.services.benches.starting:
        await in_thread(benches.mark_as_seen, engine.services.data, bench_id)


@handler
def find_bench(engine: Engine, command: FindBench) -> str | None:
    from .. import references  # See the module's docstring.

    return references.bench_id(engine.services.store, command.reference)


@handler
async def read_bench(engine: Engine, command: ReadBench) -> Bench:
    return await _present(engine, await _whole_id(engine, command.reference))


@handler
async def follow_bench(engine: Engine, command: FollowBench) -> Bench:
    bench_id = await _whole_id(engine, command.reference)
    running = engine.services.benches
    while True:
        bench = await _present(engine, bench_id)
        if bench.revision != command.seen or not bench.is_at_work:
            return bench
        if bench_id in running.runners:
            await running.changed.wait()
        else:
            await anyio.sleep(_SECONDS_BETWEEN_READINGS)


@handler
async def read_attempt(engine: Engine, command: ReadAttempt) -> AttemptDetails:
    from ..bench import machines  # See the module's docstring.

    bench = await _present(engine, await _whole_id(engine, command.reference))
    for task in bench.tasks:
        if task.commit == command.attempt.commit:
            return await machines.details(engine, bench, task, command.attempt)
    raise UsageError(f"Bench {bench.id} has no task for the commit {command.attempt.commit}.")


# Starting and stopping.


@handler
async def plan_bench(engine: Engine, command: PlanBench) -> BenchPlan:
    from ..bench import planning  # See the module's docstring.

    return await planning.plan_bench(engine.services, command.request)


@handler
async def search_for_tasks(engine: Engine, command: SearchForTasks) -> SearchResult:
    from ..bench import planning, searching  # See the module's docstring.

    services = engine.services
    request = await in_thread(planning.settled, services, command.request)
    await planning.require_consent_for_check(services, request)

    def note_progress(words: str) -> None:
        services.benches.searches[command.search] = words
        services.benches.changed.notify()

    try:
        return await searching.search(services, request, note_progress)
    finally:
        services.benches.searches.pop(command.search, None)


@handler
async def follow_search(engine: Engine, command: FollowSearch) -> str:
    searches = engine.services.benches.searches
    await engine.services.benches.changed.until(lambda: searches.get(command.search, command.seen) != command.seen)
    return searches[command.search]


@handler
async def start_bench(engine: Engine, command: StartBench) -> Bench:
    from ..bench import planning  # See the module's docstring.

    services = engine.services
    request = await in_thread(planning.settled, services, command.request)
    if not request.agents:
        raise UsageError("Name the agents to rank, as in: -a claude -a codex")
    async with services.benches.starting:
        bench = await in_thread(planning.earlier_bench, services, request)
        if bench is None:
            bench = await in_thread(planning.new_bench, services, request)
        return await _run_unless_running(engine, bench, request)


@handler
async def resume_bench(engine: Engine, command: ResumeBench) -> Bench:
    from ..bench import planning  # See the module's docstring.

    services = engine.services
    async with services.benches.starting:
        bench = await _present(engine, await _whole_id(engine, command.reference))
        if not planning.is_set_up_as_before(services, bench):
            raise UsageError("The config of this bench's agents has changed since it began. Start a new bench.")
        request = request_of(bench)
        if command.max_cost is not None:
            request = replace(request, max_cost=command.max_cost)
        request = await in_thread(planning.settled, services, request)
        return await _run_unless_running(engine, bench, request)


async def _run_unless_running(engine: Engine, bench: Bench, request: BenchRequest) -> Bench:
    """Run a bench. One that runs already only takes the request's limit on cost, if that has one."""
    from ..bench import planning  # See the module's docstring.
    from ..bench.runner import start_runner  # See the module's docstring.

    services = engine.services
    if bench.id in services.benches.runners:
        await _present(engine, bench.id)  # If it is ending, this waits for that.
    runner = services.benches.runners.get(bench.id)
    if runner:
        if request.max_cost is not None:
            runner.set_max_cost(request.max_cost)
        return runner.bench.copy()

    await planning.require_consent_for_check(services, request)
    if None in machines_of(request.hosts):
        await in_thread(planning.require_launchable, services, request)
    return await start_runner(engine, bench, request)


@handler
async def stop_bench(engine: Engine, command: StopBench) -> Bench:
    bench_id = await _whole_id(engine, command.reference)
    running = engine.services.benches
    async with running.starting:
        if bench_id in running.runners:
            running.runners[bench_id].stop()
            await running.changed.until(lambda: bench_id not in running.runners)
        return await in_thread(_stop_stored, engine, bench_id)


def _stop_stored(engine: Engine, bench_id: str) -> Bench:
    """Make an interrupted bench a stopped one, which no longer asks for attention. Raise if another process runs it."""
    data = engine.services.data
    lock = BenchLock(data, bench_id)
    lock.acquire()
    try:
        bench = benches.read_as_stored(data, bench_id)
        if bench.is_at_work or bench.was_interrupted:
            benches.mark_interrupted(bench)
            bench.was_interrupted = False
            bench.activity = "Stopped."
            benches.save(data, bench)
        return bench
    finally:
        lock.release()


# Working for a bench that another machine keeps.


@handler
async def prepare_for_bench(engine: Engine, command: PrepareForBench) -> None:
    from ..bench import planning  # See the module's docstring.

    request = await in_thread(planning.settled, engine.services, command.request)
    await planning.require_consent_for_check(engine.services, request)
    await planning.require_usable_here(engine.services, request)


def _at_its_folder_here(bench: Bench) -> Bench:
    return replace(bench, cwd=directory(bench.cwd))


@handler
async def prepare_for_bench_task(engine: Engine, command: PrepareForBenchTask) -> None:
    from ..bench import machines  # See the module's docstring.

    await machines.prepare(engine, None, _at_its_folder_here(command.bench), command.task)


@handler
async def run_bench_attempt(engine: Engine, command: RunBenchAttempt) -> Attempt:
    from ..bench import machines  # See the module's docstring.

    return await machines.attempt(engine, None, _at_its_folder_here(command.bench), command.task, command.agent)


@handler
async def read_attempt_here(engine: Engine, command: ReadAttemptHere) -> AttemptDetails:
    from ..bench import machines  # See the module's docstring.

    attempt = replace(command.attempt, host=None)
    return await machines.details(engine, _at_its_folder_here(command.bench), command.task, attempt)
