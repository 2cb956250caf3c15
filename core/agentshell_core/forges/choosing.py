"""This module finds out which forge has a repository, and whether the user's tool for it can be used."""

import shutil
from typing import NamedTuple

from ..model import caller
from ..model.pull_requests import ForgeName, Repository
from .forge import Forge
from .github import GitHub
from .gitlab import GitLab

FORGES: dict[ForgeName, type[Forge]] = {"github": GitHub, "gitlab": GitLab}


class Choice(NamedTuple):
    """This holds a repository's forge, if that is known. With an `obstacle`, its API cannot be reached."""

    forge: Forge | None
    obstacle: str | None = None


async def forge_of(repository: Repository | None, cwd: str) -> Choice:
    """Return the forge whose tool is signed in to the repository's host. Failing that, go by the host's name."""
    if repository is None:
        return Choice(None, "The remote is on no forge.")
    forges = [kind(repository, cwd) for kind in FORGES.values()]
    on_its_public_host = [forge for forge in forges if repository.host == forge.PUBLIC_HOST]
    for forge in on_its_public_host or forges:
        if _is_installed(forge) and await forge.is_signed_in():
            return Choice(forge)

    for forge in forges:
        if forge.NAME not in repository.host:
            continue
        if not _is_installed(forge):
            return Choice(forge, f"{forge.TOOL} is not installed.")
        problem = f"{forge.TOOL} is not signed in to {repository.host}, or cannot reach it."
        return Choice(forge, f"{problem} Run: {forge.how_to_sign_in}")
    return Choice(None, f"Neither gh nor glab is signed in to {repository.host}.")


def _is_installed(forge: Forge) -> bool:
    return shutil.which(forge.TOOL, path=caller.search_path(caller.variables())) is not None
