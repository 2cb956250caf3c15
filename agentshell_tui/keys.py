"""Every action, with its keys. The bindings, the palette, the help screen and the docs all come from here."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from textual.binding import Binding, BindingType
from textual.keys import Keys

from agentshell_core.client.local import config_path
from agentshell_core.model.errors import UsageError, unknown


class Action(NamedTuple):
    """`footer` is its short title in the footer, and `slash` its command in the prompt.

    One that `gives_way` loses its key if the config gives that to another. Every action that is added must, so that
    an older config still loads.
    """

    name: str
    keys: str
    title: str
    footer: str = ""
    slash: str = ""
    gives_way: bool = False


ACTIONS = {
    "app": [
        Action("help", "f1,ctrl+underscore", "Show the keys of this screen", slash="help"),
        Action("agents", "f2,ctrl+n", "Add, close and target agents", slash="agents"),
        Action("sessions", "f3,ctrl+r", "Find and resume sessions", slash="sessions"),
        Action("health", "f4,ctrl+d", "See what works", slash="health"),
        Action("rules", "f5,ctrl+l", "Edit access and rules", slash="rules"),
        Action("compare", "f6,ctrl+s", "Compare the results", slash="compare"),
        Action("tasks", "f9,alt+l", "List the tasks", slash="tasks", gives_way=True),
        Action("new_task", "alt+s", "Start another task (/new folder, /new host:folder)", slash="new", gives_way=True),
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
        Action("copy", "alt+c", "Copy the pane's last answer", slash="copy"),
        Action("code", "alt+k", "Copy a code block of the last answer", slash="code"),
        Action("export", "alt+e", "Export the pane, or all panes", slash="export"),
        Action("editor", "ctrl+g", "Write the prompt in $EDITOR", slash="editor"),
        Action("detach", "alt+u", "Drop what is attached to the prompt", slash="detach"),
        Action("blind", "alt+h", "Hide the agents' names until you pick", slash="blind"),
    ],
    "prompt": [
        Action("send", "enter", "Send. @path completes a file, /name runs an action, !command runs a shell command"),
        Action("newline", "shift+enter,ctrl+j", "Add a line"),
        Action("complete", "tab", "Complete, or move on to the panes"),
        Action("earlier", "up", "Edit the last queued prompt, or go back in history"),
        Action("later", "down", "Go forward in history"),
    ],
    "pane": [
        Action("up", "up,k", "Scroll up"),
        Action("down", "down,j", "Scroll down"),
        Action("page_up", "pageup,b", "Scroll a page up"),
        Action("page_down", "pagedown,space", "Scroll a page down"),
        Action("top", "home,g", "Go to the top"),
        Action("follow", "end,G", "Follow the tail"),
        Action("previous_fold", "left_square_bracket,left", "Go to the previous thinking or tool call"),
        Action("next_fold", "right_square_bracket,right", "Go to the next one"),
        Action("fold", "enter", "Fold or unfold it"),
        Action("copy", "ctrl+c,y", "Copy the selection"),
    ],
    "request": [
        Action("allow", "y", "Allow once, or approve"),
        Action("session", "s", "Allow for this session"),
        Action("always", "a", "Always allow in this project"),
        Action("everywhere", "A", "Always allow in every project", gives_way=True),
        Action("widen", "w", "Switch between a rule for the exact call and a wider one", gives_way=True),
        Action("edit_rule", "e", "Edit the rule that would be kept", gives_way=True),
        Action("allow_all", "Y", "Allow once in every pane that asks the same", gives_way=True),
        Action("refuse_all", "N", "Refuse in every pane that asks the same", gives_way=True),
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
        Action("back", "escape", "Go back", "Back", gives_way=True),
        Action("open", "enter", "Show the task", "Show", gives_way=True),
        Action("request", "ctrl+y", "Go to the next request that waits", "Answer", gives_way=True),
        Action("new", "n", "Start another task here", "New", gives_way=True),
        Action("elsewhere", "o", "Start a task in another folder, or on another machine", "Elsewhere", gives_way=True),
        Action("stop", "s", "Stop the task", "Stop", gives_way=True),
        Action("close", "x", "Take a finished task off the list", "Close", gives_way=True),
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
        Action("import_claude", "ctrl+y", "Import your Claude Code allow and deny lists"),
        Action("up", "up", "Go to the previous rule"),
        Action("down", "down", "Go to the next rule"),
    ],
    "compare": [
        Action("back", "escape", "Go back", "Back"),
        Action("apply", "a", "Apply the candidate to your files", "Apply"),
        Action("view", "v", "Switch between answers, diff and check", "View"),
        Action("against", "d", "Diff against the base or another candidate", "Against"),
        Action("review", "r", "Have another agent review the candidate", "Review"),
        Action("check", "c", "Set the check, and run it again", "Check"),
        Action("pick", "space", "Pick the winner, without applying it", "Pick"),
        Action("branch", "b", "Save the candidate as a branch"),
        Action("patch", "p", "Save the candidate as a patch"),
        Action("blind", "h", "Hide the agents' names until you pick"),
        Action("export", "e", "Export the comparison"),
        Action("wins", "w", "Show your table of wins"),
        Action("clean", "x", "Remove the worktrees of closed panes"),
    ],
}
_GIVING_WAY = {f"{scope}.{each.name}" for scope, actions in ACTIONS.items() for each in actions if each.gives_way}
_NAMED = {key.value for key in Keys} | {"left_square_bracket", "right_square_bracket", "underscore", "slash", "minus"}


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
        names = {"left_square_bracket": "[", "right_square_bracket": "]", "underscore": "/", "escape": "Esc"}
        names |= {"pageup": "PgUp", "pagedown": "PgDn"}
        return [
            key if len(key) == 1 else re.sub(r"\w+", lambda part: names.get(part[0], part[0].capitalize()), key)
            for key in self._keys[action].split(",")
        ]

    def label(self, action: str) -> str:
        return self.labels(action)[0]
