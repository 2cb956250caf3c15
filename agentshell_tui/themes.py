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

_WITHOUT_COLOUR = {"block-cursor-text-style": "reverse", "block-cursor-blurred-text-style": "reverse"}
_WITHOUT_COLOUR |= {
    f"{cursor}-background": "ansi_default" for cursor in ("block-cursor", "block-cursor-blurred", "input-cursor")
}
_WITHOUT_COLOUR |= {
    "block-cursor-foreground": "ansi_default",
    "input-cursor-foreground": "ansi_default",
    "input-cursor-text-style": "reverse",
}
_BUILT_IN = Path(agentshell_themes.__file__).parent


class Palette(msgspec.Struct, frozen=True, cache_hash=True):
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
        """The same colour for an agent on every screen."""
        index = BUILT_IN_CLIS.index(agent) if agent in BUILT_IN_CLIS else zlib.crc32(agent.encode())
        return self.agents[index % len(self.agents)]

    def style(self, names: str) -> Style:
        """`@name` is that agent's accent."""
        return _style(self, names)

    def theme(self) -> Theme:
        ansi = self.background == "ansi_default"
        own = {"footer-key-foreground": self.primary, "footer-background": self.surface}
        own |= {"block-cursor-background": self.panel, "block-cursor-foreground": self.foreground}
        own |= {
            "block-cursor-blurred-background": self.panel,
            "scrollbar": self.muted,
            "scrollbar-background": self.surface,
        }
        return Theme(
            self.name,
            self.primary,
            self.keyword,
            self.warning,
            self.error,
            self.success,
            self.primary,
            self.foreground,
            self.background,
            self.surface,
            self.panel,
            dark=self.dark,
            variables=(BUILTIN_THEMES["ansi-dark"].variables | _WITHOUT_COLOUR if ansi else own)
            | {"text-muted": self.muted},
            ansi=ansi,
        )


@lru_cache(maxsize=1024)
def _style(palette: Palette, names: str) -> Style:
    aliases = {
        "heading": "primary bold",
        "name": "primary",
        "prompt": "primary",
        "code": "number",
        "key": "primary bold",
    }
    style = Style()
    for name in " ".join(aliases.get(name, name) for name in names.split()).split():
        if name in ("bold", "italic", "underline", "strike", "reverse"):
            style += Style.parse(name)
        elif name.partition("-")[0] in ("added", "removed"):
            style += _change_style(palette, name)
        elif name == "block":
            style += Style(bgcolor=Color.parse(palette.surface).rich_color)
        else:
            style += Style(
                color=Color.parse(palette.accent(name[1:]) if name[0] == "@" else getattr(palette, name)).rich_color
            )
    return style


def _change_style(palette: Palette, name: str) -> Style:
    """A tint of the background. The terminal's own colours cannot be mixed, so there a changed word is reversed."""
    side, _, is_word = name.partition("-")
    colour = Color.parse(palette.success if side == "added" else palette.error)
    if palette.background.startswith("ansi") or colour.ansi is not None:
        return Style(color=colour.rich_color, reverse=bool(is_word) or None)
    tint = Color.parse(palette.background).blend(colour, 0.32 if is_word else 0.12).rich_color
    return Style(bgcolor=tint, color=Color.parse(palette.foreground).rich_color if is_word else None)


def _load(path: Path) -> Palette:
    """What a file leaves out comes from the built-in dark or light theme."""
    table = {key.strip().lower(): value for key, value in read_toml(path).items()}
    base = read_toml(_BUILT_IN / ("light.toml" if table.get("dark") is False else "dark.toml"))
    try:
        for key in table.keys() - base.keys():
            raise unknown("key", key, base)
        for key, value in table.items():
            colours = [
                each.strip().lower()
                for each in (value if isinstance(value, list) else [value])
                if isinstance(each, str)
            ]
            for colour in colours:
                Color.parse(colour)
            table[key] = colours[0] if isinstance(value, str) else colours or value
        return msgspec.convert(base | table | {"name": path.stem.lower().replace(" ", "-").replace(".", "-")}, Palette)
    except (UsageError, ColorParseError, msgspec.ValidationError) as error:
        raise UsageError(f"{path}: {error}") from None


def load_palettes() -> dict[str, Palette]:
    paths = [*sorted(_BUILT_IN.glob("*.toml")), *sorted(config_path().with_name("themes").glob("*.toml"))]
    return {palette.name: palette for palette in map(_load, paths)}
