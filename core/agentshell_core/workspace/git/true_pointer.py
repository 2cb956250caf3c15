"""Finding the real git folder of one of our worktrees, without trusting the `.git` file inside it.

While an agent works, that file leads to the agent's private repository, and the agent can rewrite it. So a copy of the
true one lies beside the worktree, and our own git commands go by that copy.
"""

import os
from pathlib import Path

from ...system import places

FILE_NAME = ".true-git-pointer"


def beside(checkout: str) -> Path | None:
    """Return the copy that stands for the `.git` file of the checkout with this top folder, if it has one."""
    own_folder = places.own_folder_of(checkout)
    if own_folder.parent.name != places.WORKTREES:
        return None
    pointer = own_folder / FILE_NAME
    if not pointer.is_file():
        return None
    return pointer


def variables(folder: str) -> dict[str, str]:
    """Return the variables that make git, run in `folder`, use the real repository. Most folders need none."""
    if f"/{places.WORKTREES}/" not in folder:
        return {}
    for checkout in (Path(folder), *Path(folder).parents):
        pointer = beside(str(checkout))
        if pointer:
            return {"GIT_DIR": str(pointer), "GIT_WORK_TREE": str(checkout)}
        if os.path.lexists(checkout / ".git"):
            break  # This is a submodule, or a checkout that is none of ours.
    return {}
