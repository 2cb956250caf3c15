"""Landing finished tasks from the list of tasks: one, or several in an order that the user chooses."""

from typing import NamedTuple

from agentshell_core.model.commands.landing import DescribeWork
from agentshell_core.model.commands.work import Apply
from agentshell_core.model.errors import AgentShellError, UsageError
from agentshell_core.model.text import one_line, plural

from ...open_tasks import ListedTask
from ...render import task_words
from ...render.rows import Span
from ...screens.dialogs import InfoDialog, ask
from ...screens.ordering import OrderDialog
from ...screens.sessions.screen import SessionsScreen
from ...workbench import Workbench
from . import applying, delivering, landing_best


class _Queued(NamedTuple):
    """This is a task whose message has been written."""

    title: str
    bench: Workbench
    command: Apply


def _can_land(row: ListedTask) -> bool:
    has_a_worktree = row.task.branch is not None  # A lone agent with no check is not called the best.
    return not row.task.is_at_work and (row.task.best is not None or has_a_worktree)


def why_not_this_task(screen: SessionsScreen) -> str | None:
    entry = screen.chosen
    if not (entry and entry.listed_task and _can_land(entry.listed_task)):
        return "Only a finished task with a candidate can be landed."
    if entry.parent:
        return "This lands a task's winner, so choose the task's own row. To land another candidate, open the task."
    return None


def why_no_tasks(screen: SessionsScreen) -> str | None:
    if not any(map(_can_land, screen.ui.tasks.listed())):
        return "There is no finished task with a candidate."
    return None


async def land_chosen(screen: SessionsScreen) -> None:
    if screen.chosen and screen.chosen.listed_task:
        screen.list.hold_cursor()
        await _land_in_order(screen, [screen.chosen.listed_task])


async def land_several(screen: SessionsScreen) -> None:
    rows = list(filter(_can_land, screen.ui.tasks.listed()))
    body = "Enter adds a task or takes it out. Each is checked on what the earlier ones have left."
    order = await ask(screen, OrderDialog("Land which tasks?", list(map(_label_of, rows)), body, _words_to_go_on))
    if order:
        await _land_in_order(screen, [rows[position] for position in order])


def _label_of(row: ListedTask) -> list[Span]:
    verdict, style = task_words.verdict(row.task, names_agent=False)
    return [(one_line(row.task.title, 48), ""), (f"  {verdict}", style)]


def _words_to_go_on(count: int) -> str:
    return f"Land {plural(count, 'task')}, in this order"


async def _land_in_order(screen: SessionsScreen, rows: list[ListedTask]) -> None:
    """Ask for every message first, so that the checks need nobody to wait for them. The first failure ends it."""
    queue = []
    for row in rows:
        queued = await _prepare(screen, row)
        if queued is None:
            return
        queue.append(queued)

    spans: list[Span] = []
    landed = 0
    for queued in queue:
        words, has_landed = await _land(screen, queued)
        spans += words
        if not has_landed:
            break
        landed += 1
    spans += [(f"– {queued.title}\nIt was not tried.\n", "muted") for queued in queue[landed + 1 :]]
    screen.reload()
    await ask(screen.ui, InfoDialog(f"Landed {landed} of {plural(len(queue), 'task')}", spans))


async def _prepare(screen: SessionsScreen, row: ListedTask) -> _Queued | None:
    """Put a task behind the list, and ask for the message of its pick or its winner."""
    bench = await screen.ui.tasks.open(row.client, row.task.id)
    screen.ui.show_task(bench, goes_home=False)
    title = one_line(row.task.title, 68)
    reason = landing_best.why_not(screen)
    if reason:
        raise UsageError(f"{title}: {reason}")
    try:
        work = await screen.call(DescribeWork(bench.comparison.id, bench.cwd))
    except AgentShellError as error:
        raise UsageError(f"{title}: {error}") from None
    command = await applying.ask_how_to_land(screen, bench.comparison.shown(work.session), work)
    if command is None:
        return None
    return _Queued(title, bench, command)


async def _land(screen: SessionsScreen, queued: _Queued) -> tuple[list[Span], bool]:
    """Land one task. Return the words for that, and whether it is committed."""
    screen.ui.show_task(queued.bench, goes_home=False)
    failed = (f"✗ {queued.title}\n", "error")
    try:
        report = await delivering.deliver(screen, queued.command)
    except AgentShellError as error:
        return [failed, (f"{error}\n", "")], False
    if report is None:
        return [failed, ("It was stopped, and nothing of it was written.\n", "")], False
    queued.bench.set_blind(False)
    details = (f"{applying.what_changed(report)}\n", "")
    if delivering.lacks_commit(report):
        return [failed, details], False
    queued.bench.reading.commit_messages.clear()
    return [(f"✓ {queued.title}\n", "success"), details], True
