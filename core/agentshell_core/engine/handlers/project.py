"""This module handles the commands that read the state of the user's own files."""

from ...model.commands.project import ReadBranch
from ...model.text import well_formed
from ...policy.options import directory
from ...workspace.worktree import targets
from ..engine import Engine
from . import handler


@handler
def read_branch(engine: Engine, command: ReadBranch) -> str:
    return well_formed(targets.present_branch(directory(command.cwd)))
