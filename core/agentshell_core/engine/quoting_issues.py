"""This module reads the issue that `--issue` names, and quotes it in a task's first prompt."""

from msgspec.structs import replace

from ..agents import planning
from ..forges import remotes
from ..forges.choosing import forge_of
from ..model import issues
from ..model.errors import AgentShellError
from ..model.message import Message
from ..model.pull_requests import Repository
from ..model.views import SessionView
from ..policy.disclosure import screen_prompt
from ..system.threads import in_thread
from ..workspace.git import git
from ..workspace.worktree import targets


async def with_issue(message: Message, number: int, cwd: str, sessions: list[SessionView]) -> Message:
    """Return the message followed by the issue, as the rules of all these sessions let their agents see it."""
    try:
        root = await in_thread(git.require_root, cwd)
        forge, obstacle = await forge_of(await in_thread(_repository_with_issues, root), root)
        if forge is None or obstacle:
            raise AgentShellError(obstacle)
        issue = await forge.issue(number)
    except AgentShellError as error:
        raise AgentShellError(f"Issue {number} cannot be read, so nothing was sent. {error}") from None
    quote = await in_thread(_screened, issues.quote(issue), sessions)
    return replace(message, text=message.text + quote)


def _repository_with_issues(root: str) -> Repository | None:
    """Return the repository that pull requests would go to. A fork has no issues of its own."""
    branch = targets.present_branch(root)
    pushed_to = remotes.read(root, remotes.usual_for_pushing(root, branch), for_pushing=True)
    return remotes.read(root, remotes.usual_base(root, branch, pushed_to), for_pushing=False).repository


def _screened(quote: str, sessions: list[SessionView]) -> str:
    """Screen the quote for each set of rules in turn, since rivals must get one and the same prompt."""
    seen = []
    for session in sessions:
        cwd = session.request.cwd
        policy, _ = planning.with_repository(session.request.policy, session.record.home or cwd, cwd)
        if (policy, cwd) not in seen:
            seen.append((policy, cwd))
            quote = screen_prompt(quote, policy, cwd)
    return quote
