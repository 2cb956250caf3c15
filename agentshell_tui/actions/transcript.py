"""The keys of a transcript that has the focus. None is a letter, since typing in a pane goes on in the prompt."""

from ..action_types import Action, ActionGroup
from ..widgets.transcript_view import TranscriptView

ACTIONS = ActionGroup(
    TranscriptView,
    "In a transcript",
    [
        Action("up", "up", "Scroll up", TranscriptView.action_up, slash="scroll-up"),
        Action("down", "down", "Scroll down", TranscriptView.action_down, slash="scroll-down"),
        Action("page_up", "pageup", "Scroll a page up", TranscriptView.action_page_up, slash="scroll-page-up"),
        Action(
            "page_down", "pagedown", "Scroll a page down", TranscriptView.action_page_down, slash="scroll-page-down"
        ),
        Action("top", "home", "Go to the top", TranscriptView.action_top, slash="scroll-top"),
        Action("follow", "end", "Go to the end, and follow it", TranscriptView.action_follow, slash="scroll-end"),
        Action(
            "previous_fold", "left", "Go to the previous thinking or tool call", TranscriptView.action_previous_fold
        ),
        Action("next_fold", "right", "Go to the next thinking or tool call", TranscriptView.action_next_fold),
        Action("fold", "enter", "Fold or unfold the thinking or tool call", TranscriptView.action_fold),
        Action("copy", "ctrl+c", "Copy the selection", TranscriptView.action_copy, slash="copy-selection"),
    ],
    has_priority=False,
)
