"""The shape of an action's entry. The entries themselves are in the package `actions`."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Concatenate, Generic, TypeVar

Owner = TypeVar("Owner")

# These two sections are listed after all others.
WINDOW = "The window"
MOVING = "Moving around"


@dataclass(frozen=True)
class Action(Generic[Owner]):
    """Describes one thing that the user can do: its keys, its words, its handler, and why it may be unavailable.

    Both `run` and `unavailable` are given the screen or the widget that owns the action.
    """

    name: str  # The id in the config is the group's scope, a dot, and this name.
    keys: str  # The default keys, with commas between them. Most actions have none.
    title: str  # What F1, the palette and the docs say that it does.
    run: Callable[Concatenate[Owner, ...], object]  # If it returns a coroutine, that goes on in the background.
    _: KW_ONLY
    unavailable: Callable[[Owner], str | None] | None = None  # Returns why it cannot run now, or None if it can.
    footer: str = ""  # Its short title in the key bar. Without one, it is not shown there.
    slash: str = ""  # What is typed after `/` to run it, if that is not its name.
    section: str = ""  # The heading that `/` and F1 list it under, if that is not its group's.
    takes_words: bool = False  # What is typed after the command becomes a second argument of `run`.
    works_over_dialogs: bool = False
    holds_later_keys: bool = False  # The next key is handled only once the coroutine has ended.

    @property
    def command(self) -> str:
        """What is typed after `/` to run it, such as `pull-request`."""
        return self.slash or self.name.replace("_", "-")

    @property
    def default_keys(self) -> list[str]:
        return [key for key in self.keys.split(",") if key]

    def why_unavailable(self, owner: Owner) -> str | None:
        if self.unavailable is None:
            return None
        return self.unavailable(owner)


@dataclass(frozen=True)
class ActionGroup(Generic[Owner]):
    """The actions of one screen or widget, in the order in which F1 and the key bar list them."""

    owner: type[Owner]
    heading: str  # `/` and F1 show it above the actions.
    actions: Sequence[Action[Owner]]
    _: KW_ONLY
    has_priority: bool = True  # Its keys are taken before the focused widget sees them.
    in_palette: bool = True  # The palette and `/` list its actions. They leave out only the keys that edit text.
