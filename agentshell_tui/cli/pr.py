"""`agentshell pr`."""

import sys
import textwrap
from functools import partial

import click

from agentshell_core.client.pull_requests import send_feedback
from agentshell_core.model.commands.pull_requests import (
    PlanPullRequest,
    PublishPullRequest,
    ReadFeedback,
    RefreshPullRequest,
)
from agentshell_core.model.errors import UsageError
from agentshell_core.model.pull_requests import Feedback, PullRequestOptions, PullRequestPlan

from ..render import pull_request_words
from . import output
from .calling import call, with_host
from .common import folder_on, options


@click.command("pr")
@click.argument("reference", metavar="ID")
@click.option("--draft", is_flag=True, help="Open it as a draft.")
@click.option("--title", metavar="TEXT", help="Default: the task's.")
@click.option("-m", "--message", metavar="TEXT", help="The commit message. Default: the title.")
@click.option("--remote", metavar="NAME", help="The remote to push to. Default: git's own choice, or origin.")
@click.option("--branch", metavar="NAME", help="The branch to push to. Default: the task's.")
@click.option("--into", metavar="[REMOTE/]BRANCH", help="The branch that it is for. Default: where the task began.")
@click.option("--yes", is_flag=True, help="Push without asking.")
@click.option("--dry-run", is_flag=True, help="Only show what would be pushed and written.")
@click.option("--status", is_flag=True, help="Only show the pull request's checks and review.")
@click.option("--feedback", is_flag=True, help="Only print a prompt with its failing logs and new comments.")
@click.option("--send", is_flag=True, help="Only send that prompt to the agent.")
@options("cwd host")
def pr_command(
    reference: str,
    draft: bool,
    title: str | None,
    message: str | None,
    remote: str | None,
    branch: str | None,
    into: str | None,
    yes: bool,
    dry_run: bool,
    status: bool,
    feedback: bool,
    send: bool,
    cwd: str | None,
    host: str | None,
) -> int:
    """Push a candidate's work as a branch, and open or update its pull request.

    It shows the remote, the files and the text, and asks first. It uses your own gh or glab.

    \b
    Example:
      agentshell pr 3f9a --draft
    """
    chosen = PullRequestOptions(title=title, message=message, is_draft=draft, remote=remote, branch=branch, into=into)
    is_publishing = yes or dry_run or chosen != PullRequestOptions()
    if sum([status, feedback, send, is_publishing]) > 1:
        raise UsageError("--status, --feedback and --send each go alone, and push nothing.")
    if status:
        pull_request = call(RefreshPullRequest(reference), host=host)
        return output.succeed({"pull_request": pull_request.data()}, f"{pull_request.url}\n{pull_request.in_words}")
    if feedback:
        prompt = call(ReadFeedback(reference), host=host)
        return output.succeed(_feedback_data(prompt), prompt.prompt)
    if send:
        sent = with_host(host, partial(send_feedback, reference=reference))
        return output.succeed(_feedback_data(sent), f"Sent {sent.in_words} to session {sent.session}.")
    return _publish(reference, folder_on(host, cwd), chosen, host, is_agreed=yes, is_dry_run=dry_run)


def _feedback_data(feedback: Feedback) -> dict[str, object]:
    return {
        "id": feedback.session,
        "prompt": feedback.prompt,
        "failing": feedback.failing,
        "comments": len(feedback.comments),
        "left_out": feedback.left_out,
    }


def _publish(
    reference: str, cwd: str, chosen: PullRequestOptions, host: str | None, *, is_agreed: bool, is_dry_run: bool
) -> int:
    """Show the plan, ask unless the user has agreed already, and carry it out."""
    has_terminal = output.mode == "plain" and sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
    plan = call(PlanPullRequest(reference, cwd, chosen, may_prompt=has_terminal), host=host)
    preview = _preview(plan)
    if is_dry_run:
        return output.succeed(_plan_data(plan), preview)
    if output.mode == "plain":
        output.note(f"{preview}\n")
    if not (is_agreed or plan.changes_nothing):
        if not has_terminal:
            return output.fail("Nothing was pushed, since there is no terminal to ask on. Add --yes.", _plan_data(plan))
        if not click.confirm(f"{plan.question}?", err=True):
            return output.fail("Nothing was pushed.")

    published = call(PublishPullRequest(plan, cwd, may_prompt=has_terminal), host=host)
    data = _plan_data(plan) | {
        "url": published.url,
        "commit": published.commit,
        "pushed": published.was_pushed,
        "opened": published.was_opened,
        "pull_request": published.pull_request.data() if published.pull_request else None,
    }
    return output.succeed(data, published.in_words)


def _plan_data(plan: PullRequestPlan) -> dict[str, object]:
    where = plan.destination
    return {
        "id": plan.session,
        "remote": where.remote,
        "branch": where.branch,
        "into": f"{where.base_remote}/{where.base_branch}",
        "url": None,
        "title": plan.title,
        "body": plan.body,
        "files": [file.path for file in plan.files],
        "warnings": plan.warnings,
    }


def _preview(plan: PullRequestPlan) -> str:
    """Return the plan as text. The warnings come last, where the question is."""
    lines = [f"{label:<8}{text}" for label, text in pull_request_words.rows(plan)]
    if plan.body is not None and plan.action != "only_push":
        lines += ["", textwrap.indent(plan.body, "  ")]
    if plan.warnings:
        lines += ["", *(f"warning: {warning}" for warning in plan.warnings)]
    return "\n".join(lines)
