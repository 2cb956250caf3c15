"""Themes from their files, and the styles that they give to names such as `muted` or `keyword`."""

import zlib
from functools import lru_cache
from pathlib import Path
from typing import Annotated

import msgspec
from rich.style import Style
from textual.color import Color, ColorParseError
from textual.theme import BUILTIN_THEMES, Theme

import agentshell_themes
from agentshell_core.client.local import config_path, read_toml
from agentshell_core.model.agents import BUILT_IN_CLIS
from agentshell_core.model.errors import UsageError, unknown

_BUILT_IN_FOLDER = Path(agentshell_themes.__file__).parent
_TEXT_ATTRIBUTES = ("bold", "italic", "underline", "strike", "reverse")
_STYLE_ALIASES = {
    "heading": "primary bold",
    "name": "primary",
    "prompt": "primary",
    "code": "number",
    "key": "primary bold",
}
# With the terminal's own colours, a cursor is shown by reversing them.
_REVERSED_CURSORS = {
    "block-cursor-text-style": "reverse",
    "block-cursor-foreground": "ansi_default",
    "block-cursor-background": "ansi_default",
    "block-cursor-blurred-text-style": "reverse",
    "block-cursor-blurred-background": "ansi_default",
    "input-cursor-text-style": "reverse",
    "input-cursor-foreground": "ansi_default",
    "input-cursor-background": "ansi_default",
}
_LINE_TINT = 0.12
_WORD_TINT = 0.32


class Palette(msgspec.Struct, frozen=True, cache_hash=True):
    """The colours of one theme, as its file gives them."""

    name: str
    dark: bool
    background: str
    surface: str
    panel: str
    foreground: str
    muted: str
    primary: str
    success: str
    warning: str
    error: str
    keyword: str
    string: str
    number: str
    agents: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]

    def accent(self, agent: str) -> str:
        """Return an agent's colour, which is the same on every screen."""
        index = BUILT_IN_CLIS.index(agent) if agent in BUILT_IN_CLIS else zlib.crc32(agent.encode())
        return self.agents[index % len(self.agents)]

    def style(self, names: str) -> Style:
        """Return the style for names such as `warning bold`. `@name` stands for that agent's colour."""
        return _combined_style(self, names)

    def theme(self) -> Theme:
        """Return these colours as a Textual theme."""
        uses_terminal_colours = self.background == "ansi_default"
        if uses_terminal_colours:
            variables = BUILTIN_THEMES["ansi-dark"].variables | _REVERSED_CURSORS
        else:
            variables = {
                "footer-key-foreground": self.primary,
                "footer-background": self.surface,
                "block-cursor-background": self.panel,
                "block-cursor-foreground": self.foreground,
                "block-cursor-blurred-background": self.panel,
                "scrollbar": self.muted,
                "scrollbar-background": self.surface,
            }
        variables["text-muted"] = self.muted
        return Theme(
            name=self.name,
            primary=self.primary,
            secondary=self.keyword,
            warning=self.warning,
            error=self.error,
            success=self.success,
            accent=self.primary,
            foreground=self.foreground,
            background=self.background,
            surface=self.surface,
            panel=self.panel,
            dark=self.dark,
            variables=variables,
            ansi=uses_terminal_colours,
        )


@lru_cache(maxsize=1024)
def _combined_style(palette: Palette, names: str) -> Style:
    style = Style()
    for given_name in names.split():
        for name in _STYLE_ALIASES.get(given_name, given_name).split():
            style += _single_style(palette, name)
    return style


def _single_style(palette: Palette, name: str) -> Style:
    if name in _TEXT_ATTRIBUTES:
        return Style.parse(name)
    if name.partition("-")[0] in ("added", "removed"):
        return _change_style(palette, name)
    if name == "block":
        return Style(bgcolor=Color.parse(palette.surface).rich_color)
    if name.startswith("@"):
        return Style(color=Color.parse(palette.accent(name[1:])).rich_color)
    return Style(color=Color.parse(getattr(palette, name)).rich_color)


def _change_style(palette: Palette, name: str) -> Style:
    """Return the style of a diff's `added` or `removed` line, or with a suffix of a changed word in it.

    It is a tint of the background. The terminal's own colours cannot be mixed, so there a changed word is reversed.
    """
    side, _, suffix = name.partition("-")
    is_word = bool(suffix)
    colour = Color.parse(palette.success if side == "added" else palette.error)
    if palette.background.startswith("ansi") or colour.ansi is not None:
        return Style(color=colour.rich_color, reverse=is_word or None)
    background = Color.parse(palette.background)
    if is_word:
        foreground = Color.parse(palette.foreground)
        return Style(bgcolor=background.blend(colour, _WORD_TINT).rich_color, color=foreground.rich_color)
    return Style(bgcolor=background.blend(colour, _LINE_TINT).rich_color)


def _checked_colours(value: object) -> object:
    """Tidy and check each colour in a value of a theme's file. Other values stay, for msgspec to judge."""
    if isinstance(value, list):
        return [_checked_colours(each) for each in value]
    if not isinstance(value, str):
        return value
    colour = value.strip().lower()
    Color.parse(colour)
    return colour


def _load(path: Path) -> Palette:
    """Read a theme's file. What it leaves out comes from the built-in dark or light theme."""
    table = {key.strip().lower(): value for key, value in read_toml(path).items()}
    base_name = "light.toml" if table.get("dark") is False else "dark.toml"
    values = read_toml(_BUILT_IN_FOLDER / base_name)
    try:
        for key, value in table.items():
            if key not in values:
                raise unknown("key", key, values)
            values[key] = _checked_colours(value)
        values["name"] = path.stem.lower().replace(" ", "-").replace(".", "-")
        return msgspec.convert(values, Palette)
    except (UsageError, ColorParseError, msgspec.ValidationError) as error:
        raise UsageError(f"{path}: {error}") from None


def load_palettes() -> dict[str, Palette]:
    """Return the built-in themes and the user's, by name. One of the user's replaces a built-in one of its name."""
    built_in = sorted(_BUILT_IN_FOLDER.glob("*.toml"))
    users = sorted(config_path().with_name("themes").glob("*.toml"))
    palettes = [_load(path) for path in [*built_in, *users]]
    return {palette.name: palette for palette in palettes}
