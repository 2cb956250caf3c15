"""Publishing a candidate as a pull request, following it, and sending its feedback to the agent."""

import contextlib
from functools import partial
from typing import Literal

from msgspec.structs import replace

from agentshell_core.client.link import HostClient
from agentshell_core.client.pull_requests import reference_of, refresh_stale
from agentshell_core.model.commands.landing import DescribeWork
from agentshell_core.model.commands.pull_requests import (
    NoteFeedbackSent,
    PlanPullRequest,
    PublishPullRequest,
    ReadFeedback,
    RefreshPullRequest,
)
from agentshell_core.model.comparison import Candidate
from agentshell_core.model.errors import AgentShellError, UsageError
from agentshell_core.model.pull_requests import PullRequestOptions, PullRequestPlan
from agentshell_core.model.tasks import TaskSummary
from agentshell_core.model.text import one_line

from ...base_app import BaseApp
from ...render import pull_request_words
from ...render.rows import Span
from ...screens.base import Page
from ...screens.dialogs import ChoiceDialog, InfoDialog, LineDialog, TextDialog, ask
from ...screens.preview import PreviewDialog
from . import sending
from .candidates import why_still_working
from .commit_messages import ask_for_message
from .terminal_git import run_git_work

SECONDS_BETWEEN_LOOKS = 15  # A look costs nothing unless a pull request is due.

_Answer = Literal["publish", "draft", "title", "description", "message", "place"]


def why_nothing_to_publish(page: Page, candidate: Candidate) -> str | None:
    if candidate.result.workspace.worktree is None:
        return "This agent worked in your own files. Commit and push those yourself."
    return why_still_working(page, candidate)


def why_no_feedback(page: Page, candidate: Candidate) -> str | None:
    if page.bench.pull_request is None:
        return f"This task has no pull request. {page.key('compare.pull_request')} opens one."
    return None


async def publish(page: Page, candidate: Candidate) -> None:
    """Show what would be pushed and written, and do it once the user agrees."""
    bench = page.bench
    with page.ui.progress("Asking the remote…"):
        plan: PullRequestPlan | None = await page.call(PlanPullRequest(candidate.result.id, bench.cwd))
    if page.ui.screen is not page or page.bench is not bench:
        return  # The user has gone on, and an Enter that was meant for something else must not push.
    if plan and not plan.changes_nothing:
        plan = await _agree_on(page, plan)
    if plan is None:
        return
    commit = None
    if plan.parents and bench.client.host is None:
        from agentshell_core.client import committing  # It loads our git code, which would slow the start.

        make_commit = partial(committing.commit_for_pull_request, plan, page.ui.startup.data)
        commit = await run_git_work(page.ui, plan.root, make_commit)
    with page.ui.progress("Pushing…"):
        published = await bench.client.call(PublishPullRequest(plan, bench.cwd, commit=commit))
    if published.pull_request is None and published.url:
        await ask(page.ui, InfoDialog("Pushed", [(published.in_words, "")]))
    else:
        page.ui.notify(published.in_words, timeout=10)


async def _agree_on(page: Page, plan: PullRequestPlan) -> PullRequestPlan | None:
    """Let the user change the plan until they accept it, and return it. Return None if they decline."""
    while True:
        answer = await ask(page, PreviewDialog("Pull request", _preview(plan), _choices(plan)))
        match answer:
            case None:
                return None
            case "publish":
                return plan
            case "draft":
                return replace(plan, is_draft=True)
            case "title":
                title = await ask(page, LineDialog("Title", plan.title or ""))
                plan = _with_title(plan, title)
            case "description":
                body = await ask(page, TextDialog("Description", plan.body or ""))
                if body is not None and body != plan.body:
                    plan = replace(plan, body=body, is_body_edited=True)
            case "message":
                plan = await _with_commit_message(page, plan)
            case "place":
                try:
                    plan = await _planned_elsewhere(page, plan)
                except UsageError as error:
                    page.ui.complain(error)


def _with_title(plan: PullRequestPlan, title: str | None) -> PullRequestPlan:
    if not title:
        return plan
    if plan.commit_message == plan.title:
        plan = replace(plan, commit_message=title)
    return replace(plan, title=title)


async def _with_commit_message(page: Page, plan: PullRequestPlan) -> PullRequestPlan:
    """Let the user edit the agent's draft of the commit message. A push is always one commit."""
    work = await page.call(DescribeWork(plan.session, page.bench.cwd))
    work = replace(work, title=plan.commit_message, commits=[], is_all_committed=False)
    # The agent's draft is about the whole work, and so does not fit a later commit.
    earlier = plan.commit_message if plan.remote_tip else None
    choice = await ask_for_message(page, page.bench.client, work, earlier=earlier)
    if choice is None or not choice.message:
        return plan
    return replace(plan, commit_message=choice.message)


def _choices(plan: PullRequestPlan) -> list[tuple[str, _Answer | None]]:
    choices: list[tuple[str, _Answer | None]] = [(plan.question, "publish")]
    if plan.action == "open":
        choices += [("Push, and open it as a draft", "draft"), ("Edit the title", "title")]
    if plan.action != "only_push" and plan.body is not None:
        choices.append(("Edit the description", "description"))
    choices.append(("Choose another remote or branch", "place"))
    if plan.parents:
        choices.append(("Edit the commit message", "message"))
    return [*choices, ("Cancel", None)]


def _preview(plan: PullRequestPlan) -> list[Span]:
    spans: list[Span] = [(f"! {warning}\n", "warning") for warning in plan.warnings]
    for label, text in pull_request_words.rows(plan):
        spans += [(f"{label:<8}", "muted"), (f"{text}\n", "")]
    if plan.body is not None and plan.action != "only_push":
        spans.append((f"\n{plan.body}", ""))
    return spans


async def _planned_elsewhere(page: Page, plan: PullRequestPlan) -> PullRequestPlan:
    """Ask for a remote and the two branches, and return the plan for those. Esc keeps the plan as it is."""
    where = plan.destination
    remote: str | None = where.remote
    if plan.other_remotes:
        choices = [(name, name) for name in [where.remote, *plan.other_remotes]]
        remote = await ask(page, ChoiceDialog("Push to which remote?", choices))
    branch = remote and await ask(page, LineDialog("Push to the branch", where.branch))
    into = branch and await ask(page, LineDialog("Propose it for", f"{where.base_remote}/{where.base_branch}"))
    if not into:
        return plan
    chosen = PullRequestOptions(title=plan.title, remote=remote, branch=branch, into=into)
    moved = await page.call(PlanPullRequest(plan.session, page.bench.cwd, chosen))
    if plan.is_body_edited:
        return replace(moved, body=plan.body, is_body_edited=True)
    return moved


async def send_feedback(page: Page, candidate: Candidate) -> None:
    """Show the pull request's failing logs and new comments, which others wrote, and then send them to its agent."""
    bench = page.bench
    with page.ui.progress("Asking the forge…"):
        feedback = await page.call(ReadFeedback(candidate.result.id))
    if page.ui.screen is not page or page.bench is not bench:
        return
    session = bench.session(feedback.session)
    if session is None:
        raise UsageError("The pane of its agent is closed. Resume it first.")
    choices = [(f"Send {feedback.in_words} to {bench.name_of(session)}", True), ("Cancel", False)]
    if not await ask(page, PreviewDialog("From the pull request", [(feedback.prompt, "")], choices)):
        return
    bench.reading.candidate = session.id
    if await sending.send_to(page, [session], feedback.prompt):
        await bench.client.call(NoteFeedbackSent(session.id, feedback.comments))
        page.notify(f"Sent. When it has finished, {page.key('compare.pull_request')} updates the pull request.")


async def follow(ui: BaseApp) -> None:
    """Have each host refresh those of its open pull requests that are due."""
    for client in list(ui.tasks.clients.values()):
        if client.view.link_problem is None:
            await refresh_stale(client, list(client.view.summaries.values()))


async def announce_if_merged(ui: BaseApp, client: HostClient, task: TaskSummary) -> None:
    """Say why a task has left the list, if that is because its pull request was merged."""
    with contextlib.suppress(AgentShellError):  # Then the user has closed it, and needs no word of the forge.
        pull_request = await client.call(RefreshPullRequest(reference_of(task)))
        if pull_request.state == "merged":
            ui.notify(f"#{pull_request.number} is merged, so “{one_line(task.title, 40)}” is closed.", timeout=15)
