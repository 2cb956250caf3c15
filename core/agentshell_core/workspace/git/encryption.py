"""Working with the filters that keep some of a repository's files encrypted, such as git-crypt and transcrypt."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from . import blobs, git, git_paths, object_store, trees
from .trees import TreeEntry

# Within git's own folder, git-crypt keeps its keys in the first of these, and transcrypt its script in the second.
_FOLDERS_OF_FILTERS = ("git-crypt", "crypt")
_ENCRYPTS = re.compile(r"crypt|sops|strongbox")
_ATTRIBUTES = ".gitattributes"


def lend_keys(root: str, git_folder: Path) -> None:
    """Let the filters of the checkout at `root` find their keys in another git folder too.

    Each file gets a link. So no key is copied, locking at home locks here too, and locking here removes only a link.
    """
    own, shared = git_paths.git_folders(root)
    for source in dict.fromkeys([shared, own]):
        files = [path for name in _FOLDERS_OF_FILTERS for path in source.glob(f"{name}/**/*") if path.is_file()]
        for file in files:
            name = str(file.relative_to(source))
            trees.make_room(git_folder, name)
            (git_folder / name).symlink_to(file)


def is_named_in(objects: str, files: Mapping[str, TreeEntry]) -> bool:
    """Say whether the attributes among these files of the store at `objects` may name a filter that encrypts."""
    listed = [entry.blob for path, entry in files.items() if os.path.basename(path) == _ATTRIBUTES]
    held = list(blobs.sizes(objects, listed))
    return any(_ENCRYPTS.search(os.fsdecode(content)) for content in trees.read_blobs(objects, held))


def marked_on_disk(root: str, paths: Collection[str]) -> dict[str, str]:
    """Return those of the paths that the checkout's attributes give to a filter that encrypts, each with its name."""
    return _marked(root, paths)


def marked_in(root: str, objects: str, files: Mapping[str, TreeEntry], paths: Collection[str]) -> dict[str, str]:
    """Do as `marked_on_disk` does, by the attributes among these files of the store at `objects`."""
    attributes = {path: entry for path, entry in files.items() if os.path.basename(path) == _ATTRIBUTES}
    if not attributes:
        return {}
    with trees.scratch_index() as index:
        env = index | object_store.borrowing(root, objects)
        trees.update_index(root, attributes, len(next(iter(attributes.values())).blob), env)
        return _marked(root, paths, "--cached", env=env)


def _marked(root: str, paths: Collection[str], *options: str, env: Mapping[str, str] = {}) -> dict[str, str]:
    answers = git.fields(
        root, "check-attr", *options, "-z", "--stdin", "filter", env=env, stdin=git.nul_separated(paths)
    )
    return {path: name for path, name in zip(answers[::3], answers[2::3], strict=True) if _ENCRYPTS.search(name)}


def is_set_up(root: str, filter_name: str) -> bool:
    """Say whether git would run this filter. In a locked repository it does not, and stores each file as it is."""
    settings = git.run(root, "config", "--get-regexp", rf"^filter\.{re.escape(filter_name)}\.(clean|process)$")
    return any(line.partition(b" ")[2].strip() for line in settings.stdout.splitlines())
