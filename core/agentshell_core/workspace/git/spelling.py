"""Finding how names are spelled on a disk that ignores case.

There `button.js` can still be opened after it was renamed to `Button.js`. Only the folder's listing shows the rename.
"""

import os
import unicodedata
from collections.abc import Collection

from . import trees


def ignores_case(checkout: str) -> bool:
    """Say whether a checkout is on a disk that ignores case."""
    return os.path.lexists(os.path.join(checkout, ".GIT"))


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def other_spellings(checkout: str, paths: Collection[str]) -> dict[str, str]:
    """Return the paths that the disk has in another case, each with the disk's spelling."""
    if not ignores_case(checkout):
        return {}
    listings: dict[str, dict[str, str]] = {}

    def on_disk(path: str) -> str:
        folder, _, name = path.rpartition("/")
        if folder not in listings:
            listings[folder] = _names_by_folded_case(os.path.join(checkout, folder))
        listed_name = listings[folder].get(_composed(name).casefold(), name)
        if listed_name != _composed(name):
            name = listed_name
        if not folder:
            return name
        return f"{on_disk(folder)}/{name}"

    spellings = {path: on_disk(path) for path in paths}
    return {path: spelled for path, spelled in spellings.items() if spelled != path}


def _names_by_folded_case(folder: str) -> dict[str, str]:
    try:
        names = [_composed(name) for name in os.listdir(folder)]
    except OSError:
        return {}
    return {name.casefold(): name for name in names}


def renamed_by_case(checkout: str, paths: Collection[str]) -> dict[str, str]:
    """Return those of a tree's paths that were renamed to another case on this disk, each with its new name.

    A tree from another disk can hold both `Docs/a` and `docs/b`. They share one folder here, and that is no rename.
    """
    respelled = other_spellings(checkout, paths)
    if not respelled:
        return {}
    names_in_tree = {*paths, *(parent for path in paths for parent in trees.parents_of(path))}
    renamed = {}
    for path, spelled in respelled.items():
        changed_names = {spelled, *trees.parents_of(spelled)} - {path, *trees.parents_of(path)}
        if changed_names.isdisjoint(names_in_tree):
            renamed[path] = spelled
    return renamed
