"""Every action, with its keys. The bindings, the palette, the help screen and the docs all come from here."""

import re
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from textual.binding import Binding, BindingType
from textual.keys import Keys

from agentshell_core.client.local import config_path
from agentshell_core.model.errors import UsageError, unknown


class Action(NamedTuple):
    """`footer` is its short title in the footer, and `slash` its command in the prompt.

    One that `gives_way` loses its key if the config gives that to another. Every action that is `_added` does, so
    that an older config still loads.
    """

    name: str
    keys: str
    title: str
    footer: str = ""
    slash: str = ""
    gives_way: bool = False


_added = partial(Action, gives_way=True)
ACTIONS = {
    "app": [
        Action("help", "f1,ctrl+underscore", "Show the keys of this screen", slash="help"),
        Action("agents", "f2,ctrl+n", "Add, close and target agents", slash="agents"),
        Action("sessions", "f3,ctrl+r", "Find and resume sessions", slash="sessions"),
        Action("health", "f4,ctrl+d", "See what works", slash="health"),
        Action("rules", "f5,ctrl+l", "Edit access and rules", slash="rules"),
        Action("compare", "f6,ctrl+s", "Compare the results", slash="compare"),
        _added("tasks", "f9,alt+l", "List the tasks", slash="tasks"),
        _added("new_task", "alt+s", "Start another task (/new folder, /new host:folder)", slash="new"),
        _added("sandbox", "f10,alt+shift+s", "Switch the sandbox on or off", slash="sandbox"),
        Action("theme", "alt+t", "Choose a theme", slash="theme"),
        Action("palette", "ctrl+p", "Open the palette"),
        Action("quit", "ctrl+q", "Quit", slash="quit"),
    ],
    "main": [
        Action("stop", "escape", "Stop the targeted runs, and take back queued prompts", slash="stop"),
        Action("target", "ctrl+t", "Send to the next pane alone, or to all (/to 1 3)", slash="to"),
        Action("request", "ctrl+y", "Go to the next request that waits, here or in another task"),
        Action("add", "alt+a", "Add a pane (/add codex:model)", slash="add"),
        Action("next", "ctrl+pagedown,alt+n", "Go to the next pane"),
        Action("previous", "ctrl+pageup,alt+p", "Go to the previous pane"),
        Action("zoom", "f7,alt+z", "Zoom the pane", slash="zoom"),
        Action("isolation", "f8,alt+w", "Switch worktrees on or off", slash="isolation"),
        Action("model", "alt+m", "Choose the pane's model", slash="model"),
        Action("effort", "alt+o", "Choose the pane's effort", slash="effort"),
        Action("restart", "alt+r", "Restart the pane with a new session", slash="restart"),
        Action("close", "alt+x", "Close the pane", slash="close"),
        Action("find", "ctrl+f", "Search in the pane", slash="find"),
        Action("unfold", "ctrl+o", "Unfold or fold all thinking and tool calls", slash="unfold"),
        Action("page_up", "pageup", "Scroll the pane up"),
        Action("page_down", "pagedown", "Scroll the pane down"),
        _added("diff", "alt+d", "Read the pane's diff", slash="diff"),
        Action("copy", "alt+c", "Copy the pane's last answer", slash="copy"),
        Action("code", "alt+k", "Copy a code block of the last answer", slash="code"),
        Action("export", "alt+e", "Export the pane, or all panes", slash="export"),
        Action("editor", "ctrl+g", "Write the prompt in $EDITOR", slash="editor"),
        Action("detach", "alt+u", "Drop what is attached to the prompt", slash="detach"),
        Action("blind", "alt+h", "Hide the agents' names until you pick", slash="blind"),
        _added("steer", "alt+i", "Send the prompt into the running turn, and not the queue", slash="steer"),
        _added("plan", "alt+g", "Switch planning first on or off", slash="plan"),
        _added("plans", "alt+j", "Read the plans side by side, and have one carried out", slash="plans"),
        _added("image", "alt+v", "Add the clipboard's image to the prompt (/image path)", slash="image"),
        _added("undo", "alt+y", "Undo the pane's last turn or an earlier one, or take an undo back", slash="undo"),
        _added("compact", "alt+q", "Compact the conversation of the targeted panes", slash="compact"),
        _added("instructions", "alt+shift+i", "Add to the pane's system prompt", slash="instructions"),
        _added("hand_over", "alt+shift+h", "Go on with another agent", slash="handover"),
        _added("history", "ctrl+up,alt+up", "Search the prompts that you have sent", slash="history"),
    ],
    "prompt": [
        Action("send", "enter", "Send. @path completes a file, /name runs an action, !command runs a shell command"),
        Action("newline", "shift+enter,ctrl+j", "Add a line. A backslash before Enter does too"),
        _added("clear", "ctrl+c", "Clear the prompt, or copy what is selected. Ctrl+Z brings it back"),
        Action("complete", "tab", "Complete, or move on to the panes"),
        Action("earlier", "up", "Edit the last queued prompt, or go back in history"),
        Action("later", "down", "Go forward in history"),
    ],
    "pane": [  # None has a letter, since typing in a pane goes on in the prompt.
        Action("up", "up", "Scroll up"),
        Action("down", "down", "Scroll down"),
        Action("page_up", "pageup", "Scroll a page up"),
        Action("page_down", "pagedown", "Scroll a page down"),
        Action("top", "home", "Go to the top"),
        Action("follow", "end", "Follow the tail"),
        Action("previous_fold", "left", "Go to the previous thinking or tool call"),
        Action("next_fold", "right", "Go to the next one"),
        Action("fold", "enter", "Fold or unfold it"),
        Action("copy", "ctrl+c", "Copy the selection"),
    ],
    "request": [
        Action("allow", "y", "Allow once, or approve"),
        Action("session", "s", "Allow for this session"),
        Action("always", "a", "Always allow in this project"),
        _added("everywhere", "A", "Always allow in every project"),
        _added("widen", "w", "Switch between a rule for the exact call and a wider one"),
        _added("edit_rule", "e", "Edit the rule that would be kept"),
        _added("allow_all", "Y", "Allow once in every pane that asks the same"),
        _added("refuse_all", "N", "Refuse in every pane that asks the same"),
        Action("refuse", "n", "Refuse"),
        Action("reply", "i", "Refuse and say what to do instead, or type an answer"),
    ],
    "agents": [
        Action("back", "escape", "Go back", "Back"),
        Action("add", "a", "Add a pane for the agent", "Add"),
        Action("model", "m", "Add it with a model, or change the pane's", "Model"),
        Action("target", "space", "Switch whether the pane gets prompts", "Target"),
        Action("close", "x", "Close the pane", "Close"),
    ],
    "tasks": [
        _added("back", "escape", "Go back", "Back"),
        _added("open", "enter", "Show the task", "Show"),
        _added("request", "ctrl+y", "Go to the next request that waits", "Answer"),
        _added("new", "n", "Start another task here", "New"),
        _added("elsewhere", "o", "Start a task in another folder, or on another machine", "Elsewhere"),
        _added("stop", "s", "Stop the task", "Stop"),
        _added("close", "x", "Take a finished task off the list", "Close"),
    ],
    "sessions": [
        Action("back", "escape", "Go back", "Back"),
        Action("resume", "enter", "Resume, with the panes that ran beside it", "Resume"),
        Action("scope", "ctrl+a", "Switch between this project and all", "All"),
        Action("agent", "ctrl+t", "Filter by agent", "Agent"),
        Action("fork", "ctrl+f", "Fork", "Fork"),
        Action("export", "ctrl+e", "Export", "Export"),
        Action("hand_over", "ctrl+o", "Continue with another agent"),
        Action("rename", "ctrl+k", "Rename"),
        Action("delete", "ctrl+x", "Delete"),
        Action("command", "ctrl+y", "Copy the command that opens it in its own CLI"),
        Action("up", "up", "Go to the previous session"),
        Action("down", "down", "Go to the next session"),
    ],
    "health": [
        Action("back", "escape", "Go back", "Back"),
        Action("live", "l", "Send this agent a trivial prompt", "Probe"),
        Action("live_all", "L", "Send every agent a trivial prompt", "All"),
        Action("live_model", "o", "Probe this agent with a model that you choose"),
        Action("again", "r", "Check again, at no cost", "Recheck"),
        Action("mcp", "m", "Manage MCP servers", "MCP"),
        Action("copy", "c", "Copy the report, without secrets", "Copy"),
        Action("attach", "a", "Attach the environment to the next prompt", "Attach"),
        Action("next", "down,right,j", "Go to the next card"),
        Action("previous", "up,left,k", "Go to the previous card"),
    ],
    "mcp": [
        Action("back", "escape", "Go back", "Back"),
        Action("add", "a", "Add a server", "Add"),
        Action("remove", "x", "Remove the server", "Remove"),
    ],
    "rules": [
        Action("back", "escape", "Go back", "Back"),
        Action("access", "ctrl+t", "Choose the access level", "Access"),
        Action("remove", "ctrl+x", "Remove the rule, or revoke the grant", "Remove"),
        Action("close_hole", "ctrl+g", "Add the rule that closes the hole", "Close hole"),
        Action("load", "ctrl+o", "Load a preset or a saved policy", "Load"),
        Action("save", "ctrl+k", "Save as a named policy", "Save"),
        _added("verify", "alt+v", "Have the installed CLIs try to break these rules, at no cost", "Verify"),
        Action("import_claude", "ctrl+y", "Import your Claude Code allow and deny lists"),
        Action("up", "up", "Go to the previous rule"),
        Action("down", "down", "Go to the next rule"),
    ],
    "compare": [
        Action("back", "escape", "Go back", "Back"),
        _added("open", "enter", "Read the candidate's diff, or a failed test's output", "Diff"),
        Action("apply", "a", "Apply the candidate to your files, or the parts that you chose", "Apply"),
        Action("view", "v", "Switch between answers, diff, tests and check", "View"),
        _added("reply", "i", "Reply to this candidate alone", "Reply"),
        _added("failure", "f", "Send its failed check back to it", "Send failure"),
        Action("check", "c", "Set the check, and run it again", "Check"),
        Action("review", "r", "Have another agent review the candidate", "Review"),
        Action("against", "d", "Diff against the base or another candidate", "Against"),
        Action("pick", "space", "Pick the winner, without applying it", "Pick"),
        _added("send", "s", "Send your comments"),
        _added("retries", "R", "Set how often a failed check goes back by itself"),
        Action("branch", "b", "Save the candidate as a branch"),
        Action("patch", "p", "Save the candidate as a patch"),
        Action("blind", "h", "Hide the agents' names until you pick"),
        Action("export", "e", "Export the comparison"),
        Action("wins", "w", "Show your table of wins"),
        Action("clean", "x", "Remove the worktrees of closed panes"),
    ],
    "plans": [
        _added("back", "escape", "Go back", "Back"),
        _added("carry_out", "enter", "Give this plan to one agent or to all, to carry out", "Carry out"),
        _added("edit", "e", "Edit this plan", "Edit"),
        _added("editor", "ctrl+g", "Edit it in $EDITOR", "$EDITOR"),
        _added("next", "right,tab", "Go to the next plan", "Next"),
        _added("previous", "left,shift+tab", "Go to the previous plan"),
    ],
    "diff": [
        _added("back", "escape", "End the range or the search, or go back", "Back"),
        _added("next_hunk", "right_square_bracket", "Go to the next hunk or comment", "Next"),
        _added("comment", "c", "Comment on the line or the range, or edit the comment", "Comment"),
        _added("send", "s", "Send the comments to the agent, or to all", "Send"),
        _added("choose", "space", "Choose the hunk, or on a heading the file", "Choose"),
        _added("apply", "a", "Check and apply what is chosen, or else apply the candidate", "Apply"),
        _added("files", "l", "List the files, and who else changed them", "Files"),
        _added("next_candidate", "right,tab", "Show the next candidate", "Candidate"),
        _added("previous_candidate", "left,shift+tab", "Show the previous candidate"),
        _added("edit", "e", "Open the line in $EDITOR. Your edit becomes part of the candidate", "Edit"),
        _added("mark_read", "m", "Mark the file as read, and go to the next", "Read"),
        _added("find", "slash,ctrl+f", "Search", "Search"),
        _added("next_match", "n", "Go to the next match"),
        _added("previous_match", "N", "Go to the previous match"),
        _added("previous_hunk", "left_square_bracket", "Go to the previous hunk or comment"),
        _added("next_file", "right_curly_bracket", "Go to the next file"),
        _added("previous_file", "left_curly_bracket", "Go to the previous file"),
        _added("open", "enter", "Unfold the context, fold or unfold the file, or comment"),
        _added("range", "v", "Start a range of lines", "Range"),
        _added("dismiss_comment", "x", "Dismiss the comment or the finding"),
        _added("choose_file", "o", "Choose the whole file"),
        _added("drop_choices", "X", "Choose nothing"),
        _added("last_turn", "t", "Switch between all changes and the last turn's", "Last turn"),
        _added("whitespace", "w", "Ignore whitespace, or show it", "Whitespace"),
        _added("layout", "u", "Switch between unified and side by side"),
        _added("against", "d", "Diff against the base or another candidate"),
        _added("reply", "i", "Reply to this candidate alone"),
        _added("failure", "f", "Send its failed check back to it"),
        _added("review", "r", "Have another agent review the candidate"),
        _added("copy", "y", "Copy the line or the range"),
        _added("up", "up,k", "Go up"),
        _added("down", "down,j", "Go down"),
        _added("page_up", "pageup,b", "Go a page up"),
        _added("page_down", "pagedown", "Go a page down"),
        _added("top", "home,g", "Go to the top"),
        _added("bottom", "end,G", "Go to the end"),
    ],
}
_GIVING_WAY = {f"{scope}.{each.name}" for scope, actions in ACTIONS.items() for each in actions if each.gives_way}
_SYMBOLS = {"left_square_bracket": "[", "right_square_bracket": "]", "underscore": "/", "slash": "/", "minus": "-"}
_SYMBOLS |= {"left_curly_bracket": "{", "right_curly_bracket": "}"}
_NAMED = {key.value for key in Keys} | _SYMBOLS.keys()


def bindings(scope: str, *, priority: bool = False) -> list[BindingType]:
    """Action `name` of a scope runs the method `action_name`."""
    return [
        Binding(each.keys, each.name, each.title, show=False, priority=priority, id=f"{scope}.{each.name}")
        for each in ACTIONS[scope]
    ]


def _tidy(key: str) -> str:
    *modifiers, last = (part.strip() for part in key.split("+"))
    last = last if len(last) == 1 and not modifiers else re.sub("^esc$", "escape", last.lower())
    modifiers = [modifier.lower() for modifier in modifiers]
    for modifier in set(modifiers) - {"ctrl", "alt", "shift", "super", "meta"}:
        raise unknown("modifier", modifier, ("ctrl", "alt", "shift"))
    if len(last) != 1 and last not in _NAMED:
        raise unknown("key", last, sorted(_NAMED))
    return "+".join([*sorted(modifiers), last])


class Keymap:
    def __init__(self, configured: Mapping[str, str]) -> None:
        self._keys = {f"{scope}.{each.name}": each.keys for scope, actions in ACTIONS.items() for each in actions}
        try:
            for name in configured.keys() - self._keys.keys():
                raise unknown("action", name, self._keys)
            self.changes = {name: ",".join(map(_tidy, keys.split(","))) for name, keys in configured.items()}
            self._keys |= self.changes
            for name, keys in self.changes.items():
                for other, taken in self._keys.items():
                    scopes = {name.partition(".")[0], other.partition(".")[0]}
                    overlap = len(scopes) == 1 or "app" in scopes or scopes == {"main", "prompt"}
                    if other != name and overlap and (shared := set(keys.split(",")) & set(taken.split(","))):
                        if other in self.changes or other not in _GIVING_WAY:
                            raise UsageError(
                                f"{name} and {other} both have {min(shared)}. Give one of them another key."
                            )
                        self._keys[other] = ",".join(key for key in taken.split(",") if key not in shared)
        except UsageError as error:
            raise UsageError(f"{config_path()}: [keys]: {error}") from None

    def labels(self, action: str) -> list[str]:
        names = _SYMBOLS | {"escape": "Esc", "pageup": "PgUp", "pagedown": "PgDn"}
        return [
            key if len(key) == 1 else re.sub(r"\w+", lambda part: names.get(part[0], part[0].capitalize()), key)
            for key in self._keys[action].split(",")
        ]

    def label(self, action: str) -> str:
        return self.labels(action)[0]
