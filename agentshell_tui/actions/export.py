"""The actions of the export screen: changing what an export holds, saving it and copying it."""

import os
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from agentshell_core.client import local
from agentshell_core.model.errors import UsageError
from agentshell_core.model.exports import Exported, file_name
from agentshell_core.model.text import plural, tilde

from ..action_types import MOVING, Action, ActionGroup
from ..screens.dialogs import ChoiceDialog, LineDialog, ask
from ..screens.export import ExportScreen, Setting, default_folder

_ENDS_OF_THE_RANGE = (Setting.FIRST_TURN, Setting.LAST_TURN)


def _turn_under_the_cursor(screen: ExportScreen) -> int:
    first, last = screen.turns
    return first if screen.setting is Setting.FIRST_TURN else last


def step(screen: ExportScreen, direction: int) -> None:
    """Go to the neighbouring turn, or switch the setting that is under the cursor."""
    settings = screen.settings
    match screen.setting:
        case Setting.FIRST_TURN | Setting.LAST_TURN:
            screen.set_turn(_turn_under_the_cursor(screen) + direction)
        case Setting.FORMAT:
            screen.change(replace(settings, format="json" if settings.format == "markdown" else "markdown"))
        case Setting.THINKING:
            screen.change(replace(settings, thinking=not settings.thinking))
        case Setting.TOOL_OUTPUT:
            screen.change(replace(settings, tool_output=not settings.tool_output))
        case Setting.SECRETS:
            screen.change(replace(settings, mask=not settings.mask))


def change(screen: ExportScreen) -> object:
    """Switch the setting that is under the cursor, or return the work of asking for its value."""
    if screen.setting in _ENDS_OF_THE_RANGE:
        return _choose_turn(screen)
    if screen.setting is Setting.FILE:
        return choose_file(screen)
    step(screen, 1)
    return None


async def _choose_turn(screen: ExportScreen) -> None:
    choices = [(screen.turn_in_words(number), number) for number in range(1, len(screen.prompts) + 1)]
    if not choices:
        return
    number = await ask(screen, ChoiceDialog(screen.setting.value, choices, start=_turn_under_the_cursor(screen) - 1))
    if number:
        screen.set_turn(number)


async def choose_file(screen: ExportScreen) -> None:
    title = screen.previewed.title if screen.previewed else ""
    present = screen.path_for(title)
    body = f"A file or a folder. A name alone goes into {tilde(str(present.parent))}."
    typed = await ask(screen, LineDialog("Export to", tilde(str(present)), body))
    if not typed:
        return
    path = present.parent / os.path.expanduser(typed)
    if typed.startswith(("./", "../")) or typed in (".", ".."):
        path = Path(os.path.abspath(os.path.join(_working_folder(screen), typed)))
    if os.path.isdir(path):
        path = local.free_path(path / file_name(title, screen.settings))
    if path != present:
        screen.chosen_path = path
    screen.redraw()


def _working_folder(screen: ExportScreen) -> str:
    """Return what `.` means: the task's folder, unless that is temporary or on another machine."""
    if screen.ui.startup.demo or screen.bench.client.host:
        return os.getcwd()
    return screen.bench.cwd


def _masking_in_words(exported: Exported) -> str:
    return f", with {plural(exported.masked, 'secret')} masked" if exported.masked else ""


async def save(screen: ExportScreen) -> None:
    exported = await screen.export()
    if not screen.is_active:  # A second Enter came while the first was being carried out.
        return
    path = screen.path_for(exported.title)
    exists = os.path.lexists(path)
    if exists:
        choices = [("Cancel", False), ("Overwrite it", True)]
        if not await ask(screen, ChoiceDialog("Overwrite?", choices, f"{path} already exists.")):
            return
    if path.parent == default_folder():
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"Cannot make {path.parent}: {error.strerror}.") from None
    local.write_output(path, exported.text.encode(), overwrite=exists)
    screen.ui.notify(f"Wrote {tilde(str(path))}{_masking_in_words(exported)}.", timeout=10)
    screen.go_back()


async def copy(screen: ExportScreen) -> None:
    exported = await screen.export()
    screen.ui.copy(exported.text, f"the export{_masking_in_words(exported)}")


def page_up(screen: ExportScreen) -> None:
    screen.preview.action_page_up()


def page_down(screen: ExportScreen) -> None:
    screen.preview.action_page_down()


ACTIONS = ActionGroup(
    ExportScreen,
    "Export",
    [
        Action("back", "escape", "Go back", ExportScreen.go_back, footer="Back", section=MOVING),
        Action("save", "enter", "Save the file", save, footer="Save"),
        Action("copy", "y", "Copy the export", copy, footer="Copy"),
        Action("change", "space", "Change the setting", change, footer="Change"),
        Action("file", "e", "Choose the file", choose_file, footer="File"),
        Action("up", "up", "Go to the previous setting", partial(ExportScreen.move, rows=-1), section=MOVING),
        Action("down", "down", "Go to the next setting", partial(ExportScreen.move, rows=1), section=MOVING),
        Action("earlier", "left", "Take the turn before, or switch the setting", partial(step, direction=-1)),
        Action("later", "right", "Take the turn after, or switch the setting", partial(step, direction=1)),
        Action("page_up", "pageup", "Scroll the preview up", page_up, section=MOVING),
        Action("page_down", "pagedown", "Scroll the preview down", page_down, section=MOVING),
    ],
)
