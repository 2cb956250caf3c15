"""`agentshell ps`, `send`, `answer` and `stop` let a script list and steer the host's tasks."""

from functools import partial
from typing import Any, NamedTuple

import click

from agentshell_core.client.client import Client
from agentshell_core.client.pull_requests import list_tasks
from agentshell_core.client.task_control import answer_oldest, send_follow_up, stop_task
from agentshell_core.model import bench_words, costs, figures
from agentshell_core.model.commands.bench import SummariseBenches
from agentshell_core.model.errors import AgentShellError
from agentshell_core.model.tasks import TaskSummary
from agentshell_core.model.text import one_line, plural, tilde

from ..image_marks import as_typed
from ..render import task_words
from . import output
from .calling import with_host
from .common import MESSAGE, options
from .prompts import read_message

_HEADER = ["Id", "State", "Title", "Agents", "Age", "Cost", "Result", "Behind", "Where"]


class _TaskOnHost(NamedTuple):
    task: TaskSummary
    host: str | None


def _as_json(task: TaskSummary, host: str | None) -> dict[str, Any]:
    return {
        "id": task.id,
        "title": task.title,
        "cwd": task.cwd,
        "state": task.state,
        "sessions": task.sessions,
        "comparison": task.comparison,
        "best": task.best,
        "branch": task.branch,
        "target": task.target,
        "behind": task.behind,
        "pull_request": task.pull_request.data() if task.pull_request else None,
        **task.spending.data(),
        "bench": task.bench,
        "unsent": task.unsent,
        "created": figures.timestamp(task.created),
        "updated": figures.timestamp(task.updated),
        "host": host,
    }


def _as_row(task: TaskSummary, host: str | None) -> list[str]:
    agents = ", ".join(session.agent for session in task.sessions)
    verdict, _ = task_words.verdict(task)
    if task.bench:
        agents = ", ".join(task.bench.agents)
        verdict = bench_words.result_in_words(task.bench)
    place = f"{host}:{task.cwd}" if host else tilde(task.cwd)
    return [
        task.id,
        task.state,
        one_line(task.title, 40),
        one_line(agents, 30),
        figures.age(task.created),
        costs.in_words(task.spending),
        verdict,
        task_words.behind(task),
        place,
    ]


def _as_text(listed: list[_TaskOnHost]) -> str:
    """Return the table of tasks, followed by their waiting requests, pull requests and unsent prompts."""
    if not listed:
        return "No tasks. Start one with --detach, or in the UI."
    rows = [_as_row(task, host) for task, host in listed]
    lines = [output.table([_HEADER, *rows])]
    for task, _ in listed:
        for session in task.sessions:
            if session.asked:
                lines.append(f"{session.id} ({session.agent}) asks: {session.asked.in_words}")
        if task.bench and task.is_at_work and task.bench.activity:
            lines.append(f"{task.id}: {task.bench.activity}")
        if task.pull_request:
            lines.append(f"{task.id} has pull request {task.pull_request.in_words} {task.pull_request.url}")
        for prompt in task.unsent:
            lines.append(f"{task.id} has not sent: {one_line(prompt, 200)}")
    return "\n".join(lines)


async def _list_tasks_and_benches(client: Client) -> list[TaskSummary]:
    tasks = await list_tasks(client)
    benches = await client.call(SummariseBenches())
    return [*tasks, *benches]


@click.command("ps")
@click.option("--host", "hosts", multiple=True, metavar="NAME", help="Another machine's, instead. It may repeat.")
@options("")
def ps_command(hosts: tuple[str, ...]) -> int:
    """List the host's tasks, those that need you first.

    \b
    Example:
      agentshell ps --host box
    """
    listed: list[_TaskOnHost] = []
    problems = []
    for host in dict.fromkeys(hosts or (None,)):
        try:
            tasks = with_host(host, _list_tasks_and_benches, may_start=False)
        except AgentShellError as error:
            problems.append(str(error))
        else:
            listed += [_TaskOnHost(task, host) for task in tasks]
    listed.sort(key=lambda each: each.task.urgency)

    data = {"tasks": [_as_json(task, host) for task, host in listed]}
    if not problems:
        return output.succeed(data, _as_text(listed))
    if not listed:
        return output.fail(" ".join(problems))
    return output.fail(" ".join(problems), data, text=_as_text(listed))


@click.command("send")
@click.argument("reference", metavar="ID")
@click.argument("prompt", required=False)
@click.option("--steer", is_flag=True, help="Put it into the running turn, and not in the queue.")
@options(f"{MESSAGE} compact model effort plan host")
def send_command(
    reference: str,
    prompt: str | None,
    steer: bool,
    prompt_file: str | None,
    images: tuple[str, ...],
    attachments: tuple[str, ...],
    compact: bool,
    model: str | None,
    effort: str | None,
    plan: bool | None,
    host: str | None,
) -> int:
    """Queue a follow-up for a task's agents, or for one session. It also resumes an interrupted task.

    \b
    Example:
      agentshell send 3f9a "Add a test for it"
    """
    message = read_message(prompt, prompt_file, images, attachments, compact=compact)
    send = partial(
        send_follow_up, reference=reference, message=message, steer=steer, model=model, effort=effort, plan=plan
    )
    sessions = with_host(host, send)
    return output.succeed({"sessions": sessions}, f"Sent to {plural(len(sessions), 'session')}.")


@click.command("answer")
@click.argument("reference", metavar="ID")
@click.argument("decision", type=click.Choice(["allow", "deny"], case_sensitive=False), metavar="allow|deny")
@click.option("--text", default="", help="The answer to a question, or with deny what to do instead.")
@options("host")
def answer_command(reference: str, decision: str, text: str, host: str | None) -> int:
    """Answer the oldest waiting request of a task or a session.

    \b
    Example:
      agentshell answer 3f9a allow
    """
    allowed = decision == "allow"
    answer = partial(answer_oldest, reference=reference, allowed=allowed, text=text)
    session = with_host(host, answer, may_start=False)
    assert session.asked
    data = {"session": session.id, "agent": session.agent, "asked": session.asked, "allowed": allowed}
    verb = "Allowed" if allowed else "Refused"
    return output.succeed(data, f"{verb} for {session.agent}. {session.asked.in_words}")


@click.command("stop")
@click.argument("reference", metavar="ID")
@options("host")
def stop_command(reference: str, host: str | None) -> int:
    """Stop a task, one session of it, or a bench. What it has done so far is kept.

    \b
    Example:
      agentshell stop 3f9a
    """
    messages = with_host(host, partial(stop_task, reference=reference), may_start=False)
    unsent = [message.text for message in messages]
    lines = ["Stopped."]
    lines += [f"Not sent: {as_typed(message)}" for message in messages]
    return output.succeed({"unsent": unsent}, "\n".join(lines))
