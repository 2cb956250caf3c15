"""The keys of a transcript that has the focus. None is a letter, since typing in a pane goes on in the prompt."""

from ..action_types import Action, ActionGroup
from ..widgets.transcript_view import TranscriptView

ACTIONS = ActionGroup(
    TranscriptView,
    "In a transcript (Tab to get there; drag to select and copy)",
    [
        Action("up", "up", "Scroll up", TranscriptView.action_up),
        Action("down", "down", "Scroll down", TranscriptView.action_down),
        Action("page_up", "pageup", "Scroll a page up", TranscriptView.action_page_up),
        Action("page_down", "pagedown", "Scroll a page down", TranscriptView.action_page_down),
        Action("top", "home", "Go to the top", TranscriptView.action_top),
        Action("follow", "end", "Follow the tail", TranscriptView.action_follow),
        Action(
            "previous_fold", "left", "Go to the previous thinking or tool call", TranscriptView.action_previous_fold
        ),
        Action("next_fold", "right", "Go to the next one", TranscriptView.action_next_fold),
        Action("fold", "enter", "Fold or unfold it", TranscriptView.action_fold),
        Action("copy", "ctrl+c", "Copy the selection", TranscriptView.action_copy),
    ],
    has_priority=False,
)
