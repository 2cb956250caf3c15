"""How a pull request and its plan are put, the same in the commands and in the UI. Each style is a palette's name."""

from agentshell_core.model.pull_requests import PullRequest, PullRequestPlan
from agentshell_core.model.text import one_line


def rows(plan: PullRequestPlan) -> list[tuple[str, str]]:
    """Return where a plan pushes to, its title and all of its files, as rows of a label and a text."""
    where = plan.destination
    found = [
        ("Remote", f"{where.remote}  {', '.join(plan.push_urls)}"),
        ("Branch", where.branch),
        ("Into", f"{where.base_branch} of {plan.base_url}"),
    ]
    if plan.title is not None and plan.action != "only_push":
        found.append(("Title", plan.title))
    if not plan.parents:
        return [*found, ("Files", "none: the branch has all of this work")]
    found.append(("Commit", plan.commit_message))
    label = "Files"
    for file in plan.files:
        counts = "binary" if file.added is None else f"+{file.added} -{file.removed}"
        found.append((label, f"{file.status:<9}{one_line(file.path, 300)}  {counts}"))
        label = ""
    return found


def style(pull_request: PullRequest) -> str:
    """Return the style that says at a glance whether a pull request needs the user."""
    if pull_request.state == "merged":
        return "success"
    if pull_request.state == "closed" or pull_request.problem:
        return "muted"
    if pull_request.checks == "failed":
        return "error"
    if pull_request.review == "changes_requested" or pull_request.comments:
        return "warning"
    return "primary"
