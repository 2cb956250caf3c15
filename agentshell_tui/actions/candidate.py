"""This module declares the actions on a candidate that both the compare screen and the diff screen offer.

Each screen lists them in its own order, and with `in_footer` where they are to show in its key bar.
"""

from dataclasses import replace
from typing import Any

from ..action_types import Action
from .flows import applying, correcting
from .flows.candidates import about_candidate, no_candidate, on_candidate


def in_footer(action: Action[Any], footer: str) -> Action[Any]:
    """Return the action with a short title for the key bar."""
    return replace(action, footer=footer)


APPLY: Action[Any] = Action(
    "apply",
    "a",
    "Apply the candidate to your files, or the parts that you chose",
    on_candidate(applying.apply),
    unavailable=about_candidate(applying.why_nothing_to_apply),
    footer="Apply",
)
SEND_COMMENTS: Action[Any] = Action(
    "send",
    "s",
    "Send your comments to the agent, or to all",
    on_candidate(correcting.send_comments),
    unavailable=about_candidate(correcting.why_no_comments),
)
REPLY: Action[Any] = Action(
    "reply",
    "i",
    "Reply to this candidate alone",
    on_candidate(correcting.reply),
    unavailable=about_candidate(correcting.why_no_agent),
)
SEND_FAILURE: Action[Any] = Action(
    "failure",
    "f",
    "Send its failed check back to it",
    on_candidate(correcting.send_failure),
    unavailable=about_candidate(correcting.why_no_failure_to_send),
)
REVIEW: Action[Any] = Action(
    "review",
    "r",
    "Have another agent review the candidate",
    on_candidate(correcting.cross_review),
    unavailable=no_candidate,
)
DIFF_AGAINST: Action[Any] = Action(
    "against",
    "d",
    "Diff against the base or another candidate",
    on_candidate(correcting.choose_rival),
    unavailable=no_candidate,
)
