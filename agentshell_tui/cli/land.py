"""This module has `agentshell land`, which applies finished tasks in order and commits each with a drafted message."""

import sys
from collections.abc import Iterable
from typing import NamedTuple

import click

from agentshell_core.client import committing
from agentshell_core.model.commands.landing import DescribeWork, DraftMessage
from agentshell_core.model.commands.work import Apply, CheckAgain, Save
from agentshell_core.model.errors import UsageError
from agentshell_core.model.landing import CommitChoice, WorkToLand
from agentshell_core.model.text import plural

from . import apply_outcomes, delivering, output
from .apply_outcomes import Outcome
from .calling import call
from .common import folder_on, options


class _Flags(NamedTuple):
    """Holds the answers that the user has given beforehand."""

    message: str | None
    keeps_commits: bool | None
    takes_draft: bool


@click.command("land")
@click.argument("references", metavar="ID...", nargs=-1, required=True)
@click.option("-m", "--message", metavar="TEXT", help="The commit message, instead of the agent's draft.")
@click.option("--yes", is_flag=True, help="Take the draft unedited, and squash unless you say otherwise.")
@click.option("--keep-commits/--squash", default=None, help="Keep the agent's own commits, or make one of them all.")
@click.option("--force", is_flag=True, help="Land it although it, or the merged result, fails the check.")
@click.option("--discard-mine", is_flag=True, help="Also remove your uncommitted work where the candidate did.")
@click.option("--branch", metavar="NAME", help="Commit it on a new branch, and leave your files alone.")
@options("cwd host")
def land_command(
    references: tuple[str, ...],
    message: str | None,
    yes: bool,
    keep_commits: bool | None,
    force: bool,
    discard_mine: bool,
    branch: str | None,
    cwd: str | None,
    host: str | None,
) -> int:
    """Apply and commit finished tasks in order, each with a message that its agent drafts.

    Each is checked on what the earlier ones have left. The first that conflicts or newly fails stops the rest.

    \b
    Example:
      agentshell land 3f9a 81c2
    """
    if len(references) > 1 and (message is not None or branch is not None):
        raise UsageError("--message and --branch are for one task.")
    if branch is not None and (force or discard_mine):
        raise UsageError("--force and --discard-mine are for landing in your files. Leave them out to save a branch.")
    if message is not None and not message.strip():
        raise UsageError("The commit message is empty.")
    if message is None and not yes and not _can_ask():
        raise UsageError("There is no terminal on which to edit the message. Give --yes for the draft, or --message.")

    # All questions come first, so that a wrong id lands nothing and the checks need nobody to wait for them.
    folder = folder_on(host, cwd)
    flags = _Flags(message, keep_commits, yes)
    works = {reference: call(DescribeWork(reference, folder), host=host) for reference in references}
    if not force and branch is None:
        works = {reference: _checked(work, folder, host) for reference, work in works.items()}
        _require_fit(works.values())
    choices = {reference: _choose(work, flags, folder, host) for reference, work in works.items()}

    def land(reference: str) -> Outcome:
        work = works[reference]
        text = choices[reference].message
        keeps = choices[reference].keeps_commits
        if branch is None:
            command = Apply(work.session, folder, text, discard_mine, force=force, keeps_commits=keeps, tree=work.tree)
            outcome = apply_outcomes.of_applied(delivering.apply(command, host), wanted_commit=True)
        else:
            saved = delivering.save(Save(work.session, folder, branch, message=text, keeps_commits=keeps), host)
            outcome = apply_outcomes.of_saved(saved, branch)
        if outcome.error is None:
            del choices[reference]
        return outcome

    try:
        return apply_outcomes.show_in_order(list(works), land)
    finally:
        if message is None and not yes:  # The user has edited these, and they have not landed.
            for reference, choice in choices.items():
                output.note(f"Your message for {reference} was:\n{choice.message}")


def _checked(work: WorkToLand, folder: str, host: str | None) -> WorkToLand:
    """Run the check on finished work that has never had it, as that of a `run`, and describe the work anew."""
    if not (work.awaits_check and work.is_finished):
        return work
    output.note(f"note: checking {work.session} first")
    try:
        call(CheckAgain(work.session, folder), host=host)
    except UsageError as error:
        raise UsageError(f"Nothing was changed. --force lands it unchecked. {error}") from None
    return call(DescribeWork(work.session, folder), host=host)


def _require_fit(works: Iterable[WorkToLand]) -> None:
    for work in works:
        if not work.is_fit:
            fault = "has not passed its check with its tests intact" if work.is_finished else "is unfinished"
            refusal = f"Nothing was changed, because {work.session} {fault}."
            raise UsageError(" ".join([refusal, "--force lands it anyway.", *work.warnings]))


def _can_ask() -> bool:
    return output.mode == "plain" and bool(sys.stdin and sys.stdin.isatty()) and sys.stdout.isatty()


def _choose(work: WorkToLand, flags: _Flags, folder: str, host: str | None) -> CommitChoice:
    """Decide whether the agent's commits are kept, and get the message."""
    keeps_commits = _keeps_commits(work, flags)
    if flags.message is not None:
        return CommitChoice(flags.message, keeps_commits)
    if keeps_commits and work.is_all_committed:
        return CommitChoice(work.title, keeps_commits)

    if _can_ask():
        output.note(f"{work.agent} is drafting the message for: {work.title}")
    draft = call(DraftMessage(work.session, folder), host=host)
    if draft.note:
        output.note(f"warning: {draft.note}")
    if flags.takes_draft:
        return CommitChoice(draft.message, keeps_commits)
    notes = [f"This lands {work.session}: {work.title}", *work.warnings]
    if keeps_commits:
        notes.append("The message is for what the agent has left uncommitted.")
    folder_with_git_config = work.root
    if host:
        folder_with_git_config = folder_on(None, None)
    edited = committing.edit_message(folder_with_git_config, draft.message, notes)
    if not edited:
        raise UsageError("Nothing was changed, because the commit message is empty.")
    return CommitChoice(edited, keeps_commits)


def _keeps_commits(work: WorkToLand, flags: _Flags) -> bool:
    if not work.commits:
        return False
    if flags.keeps_commits is not None:
        return flags.keeps_commits
    if flags.takes_draft or flags.message is not None:
        return False
    output.note("\n  ".join([f"{work.agent} made {plural(len(work.commits), 'commit')}:", *work.commits]))
    return click.confirm("Keep them? Otherwise they are squashed into one.", err=True)
