"""This module takes stock of what a CLI may read as it boots, so that a change since then can be noticed.

CLIs read their instructions and settings, and some put the list of files or git's status into their first prompt.
So any change to the project counts. All of it blocks.
"""

import os
from pathlib import Path
from typing import NamedTuple

from ...agents.adapter import Agent
from ...agents.locating import environment
from ...agents.trust.finding import read_file
from ...agents.trust.instructions import IMPORT
from ...health.mcp import list_servers
from ...model import caller
from ...model.mcp import MCPServerSpec
from ...model.request import Request
from ...system.stamps import Stamps, stamps_under
from ...workspace.git import git
from ..services import Services

_SETTINGS_DEPTH = 3  # This reaches `.claude/skills/NAME/SKILL.md`.
_CLIS_OWN = (".git", "node_modules", ".system")  # The CLIs fill these folders among their settings as they boot.


class BootInputs(NamedTuple):
    """Two of these are equal if a CLI would find the same at either time."""

    git_status: list[str]
    stamps: Stamps
    mcp_servers: list[MCPServerSpec]


def read_boot_inputs(services: Services, agent: Agent, request: Request) -> BootInputs:
    """Take stock of the request's folders, and of the agent's instructions and settings."""
    git_status = []
    stamps = _stamps_of_settings(services, agent, request)
    for folder in (request.cwd, *request.add_dirs):
        root = git.root_of(folder)
        if root is None:
            stamps |= stamps_under([folder], depth=2, skipped=_CLIS_OWN)
            continue
        entries = git.fields(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
        head = git.run(root, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD").stdout
        git_status += [os.fsdecode(head), *entries]
        stamps |= stamps_under((os.path.join(root, entry[3:]) for entry in entries), depth=0)

    servers = []
    if agent.adapter.mcp:
        servers = list_servers(agent, environment(agent, request.env))
    return BootInputs(git_status, stamps, servers)


def _stamps_of_settings(services: Services, agent: Agent, request: Request) -> Stamps:
    """Stamp the instructions and settings that git may not see: ignored ones, and those above it or in the home."""
    home_files = agent.adapter.home_files(environment(agent, request.env))
    # A CLI rewrites the file that holds its sign-in all the time.
    paths = [path for path in home_files.settings_files if path not in home_files.sign_ins]
    paths += [path for path in home_files.settings_folders if path not in home_files.self_updated]

    here = Path(request.cwd)
    users_home = Path(caller.expand_user("~"))
    names = services.roster.project_files()
    for folder in (here, *here.parents):
        if users_home.is_relative_to(folder):
            # Here a name such as `.claude` is the CLI's own folder, into which it writes its logs.
            paths += [folder / name for name in names if name.endswith(".md") or name == ".agents"]
        else:
            paths += [folder / name for name in (*names, ".env")]
    stamps = stamps_under(paths, _SETTINGS_DEPTH, _CLIS_OWN)
    instruction_files = [path for path in stamps if path.endswith(".md") and os.path.basename(path) in names]
    return stamps | _stamps_of_imports(instruction_files)


def _stamps_of_imports(instruction_files: list[str]) -> Stamps:
    """Stamp the files that these import with `@path`, and those that they import in turn."""
    stamps: Stamps = {}
    waiting = list(instruction_files)
    while waiting:
        path = Path(waiting.pop())
        text = (read_file(path) or b"").decode(errors="replace")
        imported = [os.path.normpath(path.parent / caller.expand_user(name)) for name in IMPORT.findall(text)]
        found = stamps_under((each for each in imported if each not in stamps), depth=0)
        stamps |= found
        waiting += found
    return stamps
