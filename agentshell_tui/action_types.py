"""The shape of an action's entry. The entries themselves are in the package `actions`."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Concatenate, Generic, TypeVar

Owner = TypeVar("Owner")


@dataclass(frozen=True)
class Action(Generic[Owner]):
    """Describes one thing that the user can do: its keys, its words, its handler, and why it may be unavailable.

    Both `run` and `unavailable` are given the screen or the widget that owns the action.
    """

    name: str  # The id in the config is the group's scope, a dot, and this name.
    keys: str  # The default keys, with commas between them.
    title: str  # What F1, the palette and the docs say that it does.
    run: Callable[Concatenate[Owner, ...], object]  # If it returns a coroutine, that goes on in the background.
    _: KW_ONLY
    unavailable: Callable[[Owner], str | None] | None = None  # Returns why it cannot run now, or None if it can.
    footer: str = ""  # Its short title in the key bar. Without one, it is not shown there.
    slash: str = ""  # Its command in the prompt, without the slash.
    takes_words: bool = False  # What is typed after the command becomes a second argument of `run`.
    works_over_dialogs: bool = False
    holds_later_keys: bool = False  # The next key is handled only once the coroutine has ended.

    def why_unavailable(self, owner: Owner) -> str | None:
        if self.unavailable is None:
            return None
        return self.unavailable(owner)


@dataclass(frozen=True)
class ActionGroup(Generic[Owner]):
    """The actions of one screen or widget, in the order in which F1 and the key bar list them."""

    owner: type[Owner]
    heading: str  # F1 shows it above the actions.
    actions: Sequence[Action[Owner]]
    _: KW_ONLY
    has_priority: bool = True  # Its keys are taken before the focused widget sees them.
    in_palette: bool = True
