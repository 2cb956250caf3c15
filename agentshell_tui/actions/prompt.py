"""The keys of the prompt box."""

from ..action_types import Action, ActionGroup
from ..widgets.prompt import PromptEditor

ACTIONS = ActionGroup(
    PromptEditor,
    "In the prompt",
    [
        Action(
            "send",
            "enter",
            "Send. @path completes a file, /name runs an action, !command runs a shell command",
            PromptEditor.action_send,
        ),
        Action(
            "newline",
            "shift+enter,alt+enter,ctrl+j",
            "Add a line. A backslash before Enter does too",
            PromptEditor.action_newline,
        ),
        Action(
            "clear",
            "ctrl+c",
            "Clear the prompt, or copy what is selected. Ctrl+Z brings it back",
            PromptEditor.action_clear,
        ),
        Action("delete", "ctrl+d", "Delete the character under the cursor", PromptEditor.delete_character),
        Action("delete_word", "alt+d", "Delete to the end of the word", PromptEditor.action_delete_word_right),
        Action("complete", "tab", "Complete, or move on to the panes", PromptEditor.action_complete),
        Action(
            "earlier",
            "up",
            "Edit the last queued prompt, or go back in history",
            PromptEditor.action_earlier,
            holds_later_keys=True,
        ),
        Action("later", "down", "Go forward in history", PromptEditor.action_later),
    ],
    in_palette=False,
)
