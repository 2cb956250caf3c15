"""How a task's state, cost and verdict are put, the same in `ps` and in the UI. Each style is a palette's name."""

from agentshell_core.model import figures
from agentshell_core.model.tasks import TaskSummary


def state(task: TaskSummary, *, is_reachable: bool = True) -> tuple[str, str]:
    """One that is done shows how it went, so that a failure never looks fine."""
    if task.is_at_work and not is_reachable:
        return f"{figures.UNKNOWN} unknown", "muted"
    match task.state:
        case "waiting":
            return "? needs you", "warning bold"
        case "interrupted":
            return "■ interrupted", "warning"
        case "running":
            return "● running", "primary"
        case "queued":
            return "⧗ queued", "muted"
    endings = {session.status for session in task.sessions} - {None}
    if "succeeded" not in endings:
        return ("■ stopped", "warning") if endings <= {"cancelled"} else ("✗ failed", "error")
    if task.best and task.best.was_checked and not task.best.good:
        return "✗ none good", "error"
    return ("✓ done", "success") if endings == {"succeeded"} else ("◐ partly done", "warning")


def cost(task: TaskSummary) -> str:
    """A plus says that some agent reports none."""
    is_partial = task.cost is None and task.known_cost is not None
    return figures.dollars(task.known_cost) + ("+" if is_partial else "")


def verdict(task: TaskSummary, *, names_agent: bool = True) -> tuple[str, str]:
    """Of the best candidate so far. Without one, how the turns ended."""
    best = task.best
    if best and best.is_undecided and task.is_at_work:
        return "no winner yet", "muted"
    if best and best.is_undecided and best.good:
        return "no winner", "warning"
    if best and best.is_undecided:
        return best.verdict, "error" if best.was_checked else "muted"
    if best:
        style = "success" if best.good else "error" if best.was_checked else "muted"
        return (f"{best.verdict}: {best.agent}" if names_agent else best.verdict), style
    endings = dict.fromkeys(session.status for session in task.sessions if session.status and task.state == "done")
    return ", ".join(ending.replace("_", " ") for ending in endings) or figures.UNKNOWN, "muted"
