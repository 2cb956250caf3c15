"""Asking for a candidate's commit message, which its agent drafts."""

from collections.abc import Sequence
from functools import partial

from textual.dom import DOMNode

from agentshell_core.client.client import Client
from agentshell_core.model.commands.landing import DraftMessage
from agentshell_core.model.landing import CommitChoice, Draft, WorkToLand

from ...render.rows import Span
from ...screens.commit_message import CommitMessageDialog
from ...screens.dialogs import ask


async def ask_for_message(
    node: DOMNode,
    client: Client,
    work: WorkToLand,
    body: Sequence[Span] = (),
    *,
    title: str = "Commit message",
    earlier: str | None = None,
    is_blind: bool = False,
) -> CommitChoice | None:
    """Let the user edit the agent's draft, or else the message that they wrote `earlier`. None means no commit."""
    drafting = None
    if earlier is None:
        drafting = partial(_draft, client, work, is_blind=is_blind)
    dialog = CommitMessageDialog(
        title,
        earlier or work.title,
        body,
        drafting=drafting,
        commits=work.commits,
        is_all_committed=work.is_all_committed,
    )
    return await ask(node, dialog)


async def _draft(client: Client, work: WorkToLand, *, is_blind: bool) -> Draft:
    draft = await client.call(DraftMessage(work.session, work.root))
    if is_blind and draft.note:  # The reason for a failure may name the agent.
        return Draft(draft.message, note="The agent drafted no message, so this is the task's title.")
    return draft
