"""Which keys each action has: its defaults, changed by `[keys]` in the config."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from itertools import combinations
from typing import Any

from textual.binding import Binding, BindingsMap
from textual.dom import DOMNode
from textual.keys import Keys

from agentshell_core.client.local import config_path
from agentshell_core.model.errors import UsageError, unknown

from .action_types import MOVING, WINDOW, Action, ActionGroup
from .released_actions import RELEASED_IDS, SUCCESSORS

_SYMBOLS = {
    "left_square_bracket": "[",
    "right_square_bracket": "]",
    "left_curly_bracket": "{",
    "right_curly_bracket": "}",
    "underscore": "/",  # Terminals send Ctrl+/ as Ctrl+_.
    "slash": "/",
    "minus": "-",
    "plus": "+",
    "exclamation_mark": "!",
}
_LABELS = _SYMBOLS | {"escape": "Esc", "pageup": "PgUp", "pagedown": "PgDn"}
_KEY_NAMES = {key.value for key in Keys} | _SYMBOLS.keys()
_MODIFIERS = {"ctrl", "alt", "shift", "super", "meta"}
_SCOPES_INSIDE_MAIN = {"prompt", "pane", "request"}
_SCOPES_OF_THE_PROMPT = ("app", "main", "request", "pane")
# On a Mac, Option types a character, and Ctrl with an arrow or a paging key never leaves the system or the terminal.
_OFTEN_LOST = re.compile(r"(alt|super|meta)\+.*|ctrl\+(up|down|left|right|pageup|pagedown)")
# Without the kitty protocol, a terminal sends these as some other key.
_NEEDS_KITTY = re.compile(r"(ctrl|shift)\+(enter|space|backspace|escape)|ctrl\+(tab|[him0-9]|shift\+.*)")


class Keymap:
    """Looks up actions and their keys by id, such as `main.stop`.

    A key from the config wins: an action that has the same key by default, in the same place, loses it.
    """

    def __init__(
        self,
        configured: Mapping[str, str],
        groups: Mapping[str, ActionGroup[Any]],
        has_kitty_keys: Callable[[], bool] = lambda: False,
    ) -> None:
        self.groups = groups
        self._has_kitty_keys = has_kitty_keys
        self._actions_by_scope: dict[str, dict[str, Action[Any]]] = {}
        self.configured: dict[str, list[str]] = {}
        try:
            for action_id, keys in configured.items():
                if action_id in RELEASED_IDS and not self.is_action(action_id):
                    continue
                self._require_known(action_id)
                self.configured[action_id] = [_normalise(key) for key in keys.split(",")]
            self._refuse_clashes()
            self._pass_on_to_successors(configured)
        except UsageError as error:
            raise UsageError(f"{config_path()}: [keys]: {error}") from None

    def _pass_on_to_successors(self, configured: Mapping[str, str]) -> None:
        """Give the keys of an old id to the action that it has become, unless the config uses them there otherwise."""
        for old_id, new_id in SUCCESSORS.items():
            if old_id not in configured or new_id in self.configured:
                continue
            rivals = [other for other in self.configured if _are_active_together(new_id, other)]
            taken = {key for other in rivals for key in self.configured[other]}
            keys = [key for key in map(_normalise, configured[old_id].split(",")) if key not in taken]
            if keys:
                self.configured[new_id] = keys

    def _require_known(self, action_id: str) -> None:
        if not self.is_action(action_id):
            all_ids = [each for scope in self.groups for each in self.actions_in(scope)]
            raise unknown("action", action_id, all_ids)

    def _refuse_clashes(self) -> None:
        """Raise an error if the config gives one key to two actions that are active in the same place."""
        for first, second in combinations(self.configured, 2):
            if not _are_active_together(first, second):
                continue
            shared = set(self.configured[first]) & set(self.configured[second])
            shared_by_default = set(self._default_keys(first)) & set(self._default_keys(second))
            clashes = shared - shared_by_default
            if clashes:
                raise UsageError(f"{first} and {second} both have {min(clashes)}. Give one of them another key.")

    # Actions.

    def actions_in(self, scope: str) -> dict[str, Action[Any]]:
        """Return the actions of one scope, by id."""
        if scope not in self._actions_by_scope:
            actions = self.groups[scope].actions
            self._actions_by_scope[scope] = {f"{scope}.{action.name}": action for action in actions}
        return self._actions_by_scope[scope]

    def is_action(self, action_id: str) -> bool:
        scope = scope_of(action_id)
        return scope in self.groups and action_id in self.actions_in(scope)

    def action(self, action_id: str) -> Action[Any]:
        return self.actions_in(scope_of(action_id))[action_id]

    def commands_in(self, scopes: Sequence[str]) -> dict[str, str]:
        """Return the id of the action that each `/name` runs where these scopes are in reach, by that name."""
        commands: dict[str, str] = {}
        for scope in scopes:
            if self.groups[scope].in_palette:
                for action_id, action in self.actions_in(scope).items():
                    commands.setdefault(action.command, action_id)
        return commands

    def by_section(self, action_ids: Iterable[str]) -> dict[str, list[str]]:
        """Return actions under the headings that they are listed under."""
        sections: dict[str, list[str]] = {}
        for action_id in action_ids:
            heading = self.action(action_id).section or self.groups[scope_of(action_id)].heading
            sections.setdefault(heading, []).append(action_id)
        for heading in (WINDOW, MOVING):
            if heading in sections:
                sections[heading] = sections.pop(heading)
        return sections

    @cached_property
    def slash_commands(self) -> dict[str, str]:
        """The id of the action that each `/name` in the prompt runs, by that name."""
        return self.commands_in(_SCOPES_OF_THE_PROMPT)

    def key_bar(self, scope: str) -> list[tuple[str, str]]:
        """Return the id and the short title of each of a screen's actions that its key bar shows."""
        ids = list(self.actions_in(scope))
        if scope == "main":
            # The main screen is where the other screens are opened from, so its bar lists those too.
            ids = [*self.actions_in("app"), *ids]
            ids.sort(key=lambda action_id: action_id == "app.quit")
        return [(each, self.action(each).footer) for each in ids if self.action(each).footer]

    # Keys.

    def _default_keys(self, action_id: str) -> list[str]:
        return self.action(action_id).default_keys

    def keys(self, action_id: str) -> list[str]:
        """Return an action's keys. A default that the config has given to another action is not among them."""
        if action_id in self.configured:
            return self.configured[action_id]
        taken: set[str] = set()
        for other, keys in self.configured.items():
            if _are_active_together(action_id, other):
                taken |= set(keys) - set(self._default_keys(other))
        return [key for key in self._default_keys(action_id) if key not in taken]

    def labels(self, action_id: str) -> list[str]:
        """Return an action's keys as the user reads them, such as `Ctrl+PgDn`."""
        return [_label(key) for key in self.keys(action_id)]

    def working_labels(self, action_id: str) -> list[str]:
        """Return those of an action's keys that work in this terminal. One that the user has chosen is taken to."""
        is_chosen = action_id in self.configured
        return [_label(key) for key in self.keys(action_id) if is_chosen or self._works_here(key)]

    def _works_here(self, key: str) -> bool:
        if _NEEDS_KITTY.fullmatch(key):
            return self._has_kitty_keys()
        return not _OFTEN_LOST.fullmatch(key)

    def working_key(self, action_id: str) -> str:
        """Return an action's first key that works in this terminal, or an empty string."""
        return next(iter(self.working_labels(action_id)), "")

    def label(self, action_id: str) -> str:
        """Return what a hint should name for an action: a key that works in this terminal, or else its `/name`."""
        return self.working_key(action_id) or f"/{self.action(action_id).command}"

    def bind(self, node: DOMNode, scope: str) -> None:
        """Give a screen or a widget the keys of a scope, in place of what Textual binds to the same keys."""
        has_priority = self.groups[scope].has_priority
        bindings = [
            Binding(key, f"app.perform({action_id!r})", show=False, priority=has_priority)
            for action_id in self.actions_in(scope)
            for key in self.keys(action_id)
        ]
        # Textual's public way is a list on the class, but the entries import these classes for their handlers.
        node._bindings.key_to_bindings.update(BindingsMap(bindings).key_to_bindings)


def scope_of(action_id: str) -> str:
    return action_id.partition(".")[0]


def _are_active_together(first_id: str, second_id: str) -> bool:
    """Say whether one key press could mean either of two actions."""
    scopes = {scope_of(first_id), scope_of(second_id)}
    if len(scopes) == 1 or "app" in scopes:
        return True
    return "main" in scopes and bool(scopes & _SCOPES_INSIDE_MAIN)


def _normalise(key: str) -> str:
    """Turn a key as the user wrote it, such as `Shift + Ctrl + B`, into Textual's spelling."""
    parts = [part.strip() for part in key.split("+")]
    modifiers = sorted(part.lower() for part in parts[:-1])
    name = parts[-1]
    is_bare_character = len(name) == 1 and not modifiers
    if not is_bare_character:  # Only a bare character keeps its case, since `a` and `A` are different keys.
        name = name.lower()
    if name == "esc":
        name = "escape"
    for modifier in modifiers:
        if modifier not in _MODIFIERS:
            raise unknown("modifier", modifier, ("ctrl", "alt", "shift"))
    if len(name) != 1 and name not in _KEY_NAMES:
        raise unknown("key", name, sorted(_KEY_NAMES))
    return "+".join([*modifiers, name])


@cache
def _label(key: str) -> str:
    if len(key) == 1:
        return key
    return re.sub(r"\w+", lambda word: _LABELS.get(word[0], word[0].capitalize()), key)
