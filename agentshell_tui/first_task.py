"""Opens the window's first task, as the command line has asked.

It imports no screen, so the host can open the task while the main screen is still loading.
"""

from typing import NamedTuple

from agentshell_core.client.link import HostClient
from agentshell_core.model.bench import Bench
from agentshell_core.model.bench_runs import listed
from agentshell_core.model.commands.bench import FindBench, ListBenches, ReadBench
from agentshell_core.model.commands.stored import FindSession
from agentshell_core.model.commands.work import ListMissingFolders
from agentshell_core.model.errors import UsageError
from agentshell_core.model.record import SessionRecord

from .base_app import BaseApp
from .workbench import Workbench


class FirstTask(NamedTuple):
    """The task that the window starts with, and what is left to do once the main screen is up."""

    workbench: Workbench
    to_resume: SessionRecord | None = None
    bench_to_show: Bench | None = None


async def open_first_task(ui: BaseApp) -> FirstTask:
    """Connect to the host, and attach to a task there or start one."""
    startup = ui.startup
    client = await ui.tasks.connect_first()
    bench_to_show = None
    if startup.attach is not None:
        bench_to_show = await _bench_to_attach(client, startup.attach)
        if bench_to_show is None:
            return FirstTask(await ui.tasks.open_named(client, startup.attach))
        if not await client.call(ListMissingFolders([bench_to_show.cwd])):
            startup.cwd = bench_to_show.cwd  # Behind the bench's screen stands a new task in its project.

    workbench = await ui.tasks.start_first(client)
    reference = startup.options.resume
    to_resume = None
    if reference is None:
        await workbench.open_panes(startup.agents or workbench.usual_agents(ui.remembered))
    elif len(startup.agents) > 1:
        raise UsageError("A session is handed over to one agent.")
    else:
        to_resume = await client.call(FindSession(reference, or_comparison=True))
    return FirstTask(workbench, to_resume, bench_to_show)


async def _bench_to_attach(client: HostClient, reference: str) -> Bench | None:
    """Return the bench that an id names. With no id, return one of those in `ps`, if the host lists no task."""
    if reference:
        bench_id = await client.call(FindBench(reference))
        return await client.call(ReadBench(bench_id)) if bench_id else None
    if client.view.summaries:
        return None
    benches_in_list = listed(await client.call(ListBenches()))
    return max(benches_in_list, key=lambda bench: bench.is_at_work, default=None)
