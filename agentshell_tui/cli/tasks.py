"""`agentshell ps`, `send`, `answer` and `stop`: the host's tasks, for scripts."""

from typing import Any

import click

from agentshell_core.model import figures
from agentshell_core.model.commands.host import AnswerOldest, FollowUp, ListTasks, StopTask
from agentshell_core.model.errors import AgentShellError
from agentshell_core.model.tasks import TaskSummary
from agentshell_core.model.text import one_line, plural, tilde

from ..render import task_words
from . import output
from .calling import with_host
from .common import MESSAGE, options
from .prompts import read_message


def _data(task: TaskSummary, host: str | None) -> dict[str, Any]:
    times = {"created": figures.timestamp(task.created), "updated": figures.timestamp(task.updated)}
    names = ("id", "title", "cwd", "state", "sessions", "comparison", "best", "cost")
    return {name: getattr(task, name) for name in names} | times | {"host": host}


def _row(task: TaskSummary, host: str | None) -> list[str]:
    facts = [figures.age(task.created), task_words.cost(task), task_words.verdict(task)[0]]
    place = f"{host}:{task.cwd}" if host else tilde(task.cwd)
    agents = ", ".join(session.agent for session in task.sessions)
    return [task.id, task.state, one_line(task.title, 40), one_line(agents, 30), *facts, place]


def _table(tasks: list[tuple[TaskSummary, str | None]]) -> str:
    if not tasks:
        return "No tasks. Start one with --detach, or in the UI."
    header = ["Id", "State", "Title", "Agents", "Age", "Cost", "Result", "Where"]
    lines = [output.table([header, *(_row(*each) for each in tasks)])]
    for task, _ in tasks:
        lines += [f"{each.id} ({each.agent}) asks: {each.asked.in_words}" for each in task.sessions if each.asked]
    return "\n".join(lines)


@click.command("ps")
@click.option("--host", "hosts", multiple=True, metavar="NAME", help="Another machine's, instead. It may repeat.")
@options("")
def ps_command(hosts: tuple[str, ...]) -> int:
    """List the host's tasks, those that need you first.

    \b
    Example:
      agentshell ps --host box
    """
    tasks: list[tuple[TaskSummary, str | None]] = []
    problems = []
    for host in dict.fromkeys(hosts or (None,)):
        try:
            listed = with_host(host, lambda client: client.call(ListTasks()), may_start=False)
        except AgentShellError as error:
            problems.append(str(error))
        else:
            tasks += [(task, host) for task in listed]
    tasks.sort(key=lambda each: each[0].urgency)
    data = {"tasks": [_data(*each) for each in tasks]}
    if problems:
        return output.fail(" ".join(problems), data if tasks else None, text=_table(tasks) if tasks else "")
    return output.succeed(data, _table(tasks))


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
    command = FollowUp(reference, message.text, message.images, message.files, steer, model, effort, plan)
    sessions = with_host(host, lambda client: client.call(command))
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
    command = AnswerOldest(reference, decision == "allow", text)
    session = with_host(host, lambda client: client.call(command), may_start=False)
    data = {"session": session.id, "agent": session.agent, "asked": session.asked, "allowed": command.allowed}
    done, what = "Allowed" if command.allowed else "Refused", session.asked.in_words if session.asked else ""
    return output.succeed(data, f"{done} for {session.agent}. {what}")


@click.command("stop")
@click.argument("reference", metavar="ID")
@options("host")
def stop_command(reference: str, host: str | None) -> int:
    """Stop a task, or one session of it. What it has done so far is kept.

    \b
    Example:
      agentshell stop 3f9a
    """
    unsent = with_host(host, lambda client: client.call(StopTask(reference)), may_start=False)
    return output.succeed({"unsent": unsent}, "\n".join(["Stopped.", *(f"Not sent: {each}" for each in unsent)]))
