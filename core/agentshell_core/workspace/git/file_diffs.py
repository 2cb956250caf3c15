"""Reading the diff between two trees file by file, for a screen."""

import re
from typing import Literal, NamedTuple

from ...model.diffs import FileDiff
from ...model.errors import UsageError
from ...model.figures import size
from ...model.text import well_formed
from . import git, trees
from .changes import FIND_RENAMES, STATUS_WORDS

MAX_FILE_BYTES = 8 * 2**20
_GENERATED_NAME = re.compile(
    r"(^|/)([^/]*\.lockb?|[^/]*-lock\.(json|yaml)|npm-shrinkwrap\.json|go\.sum|Package\.resolved)$"
    r"|(\.min\.(js|css)|\.(js|css)\.map|\.pb\.(go|cc|h)|_pb2(_grpc)?\.pyi?|\.generated\.\w+)$"
)
_GENERATED_MARK = re.compile(r"@generated|Code generated .* DO NOT EDIT")
_FROM_THE_TOP = re.compile(r"@@ \S+ \+1\b")
_BLOBS = re.compile(rb"^index (\w+)\.\.(\w+)", re.MULTILINE)


# The hunks of each pair of an old and a new blob. None stands for binary content.
_Sections = dict[tuple[str, str], bytes | None]


class _ListedFile(NamedTuple):
    """Describes one changed file as git lists it. The mode and the blob of a side that has no file are None."""

    letter: str
    path: str
    old_path: str | None
    old_mode: str | None
    new_mode: str | None
    old_blob: str | None
    new_blob: str | None


def require_trees(objects: str, *names: str) -> None:
    if not all(git.resolve(objects, name, "tree") for name in names):
        raise UsageError("The record of these files is gone. `agentshell clean --force` removes such records.")


def file_diffs(
    objects: str, old: str, new: str, *, root: str | None = None, ignores_whitespace: bool = False
) -> list[FileDiff]:
    """Return each file's diff. `root` is the checkout whose attributes say which files are generated."""
    require_trees(objects, old, new)
    listed = _listed(objects, old, new)
    options = []
    if ignores_whitespace:
        options.append("--ignore-all-space")
    sections = _sections(objects, old, new, options)
    marked = _generated_by_attribute(root or objects, [file.path for file in listed])
    return [_diff_of(file, sections, marked.get(file.path)) for file in listed]


def _diff_of(file: _ListedFile, sections: _Sections, is_generated: bool | None) -> FileDiff:
    """Return one file's diff. `is_generated` is what git's attributes say, if they say anything."""
    bodies = [sections.get(pair, b"") for pair in _blob_pairs(file)]
    hunks = b"".join(filter(None, bodies))
    content: Literal["text", "binary", "too large"] = "text"
    body = ""
    if None in bodies:
        content = "binary"
    elif len(hunks) > MAX_FILE_BYTES:
        content = "too large"
    else:
        body = hunks.decode(errors="replace")
    if is_generated is None:
        says_so = _FROM_THE_TOP.match(body) and _GENERATED_MARK.search(body, 0, 500)
        is_generated = bool(says_so or _GENERATED_NAME.search(file.path))
    return FileDiff(
        path=well_formed(file.path),
        status=STATUS_WORDS.get(file.letter, "modified"),
        old_path=file.old_path and well_formed(file.old_path),
        old_blob=file.old_blob,
        new_blob=file.new_blob,
        old_mode=file.old_mode,
        new_mode=file.new_mode,
        added=hunks.count(b"\n+"),
        removed=hunks.count(b"\n-"),
        content=content,
        is_generated=is_generated,
        body=body,
    )


def _blob_pairs(file: _ListedFile) -> list[tuple[str, str]]:
    """Return the pairs of blobs under which a patch has this file's hunks."""
    nothing = "0" * len(file.old_blob or file.new_blob or "")
    old_blob = file.old_blob or nothing
    new_blob = file.new_blob or nothing
    if file.letter == "T":  # git shows a file that has become a link as one that is deleted and one that is added.
        return [(old_blob, nothing), (nothing, new_blob)]
    return [(old_blob, new_blob)]


def _listed(objects: str, old: str, new: str) -> list[_ListedFile]:
    fields = iter(git.fields(objects, "diff-tree", "-r", *FIND_RENAMES, "-z", "--raw", old, new))
    listed = []
    for header in fields:
        old_mode, new_mode, old_blob, new_blob, code = header.removeprefix(":").split()
        letter = code[0]
        old_path = None
        if letter == "R":
            old_path = next(fields)
        file = _ListedFile(letter, next(fields), old_path, old_mode, new_mode, old_blob, new_blob)
        if letter == "A":
            file = file._replace(old_mode=None, old_blob=None)
        elif letter == "D":
            file = file._replace(new_mode=None, new_blob=None)
        listed.append(file)
    return listed


def _sections(objects: str, old: str, new: str, options: list[str]) -> _Sections:
    """Return the hunks by old and new blob, which spares us reading git's quoted names."""
    patch = git.output(objects, "diff-tree", "-r", "-p", "-U3", "--full-index", *FIND_RENAMES, *options, old, new)
    sections: _Sections = {}
    for section in patch.removesuffix(b"\n").split(b"\ndiff --git "):
        head, has_hunks, hunks = section.partition(b"\n@@ ")
        blobs = _BLOBS.search(head)
        if blobs:
            pair = (blobs[1].decode(), blobs[2].decode())
            if has_hunks:
                sections[pair] = b"@@ " + hunks + b"\n"
            elif b"\nBinary files " in head:
                sections.setdefault(pair, None)
    return sections


def _generated_by_attribute(root: str, paths: list[str]) -> dict[str, bool]:
    fields = git.fields(root, "check-attr", "-z", "--stdin", "linguist-generated", stdin=git.nul_separated(paths))
    values = zip(fields[::3], fields[2::3], strict=True)
    return {path: value in ("set", "true") for path, value in values if value != "unspecified"}


def text_of(objects: str, name: str) -> str:
    """Return the text of a blob, which may be named as TREE:PATH."""
    length = int(git.git(objects, "cat-file", "-s", "--end-of-options", name))
    if length > MAX_FILE_BYTES:
        raise UsageError(f"This file has {size(length)}, and the limit for showing one is {size(MAX_FILE_BYTES)}.")
    return git.output(objects, "cat-file", "blob", "--end-of-options", name).decode(errors="replace")


def entry_at(objects: str, tree: str, path: str) -> trees.TreeEntry | None:
    """Return the entry of one file of a tree, or None if the path is no file there."""
    for line in git.fields(objects, "ls-tree", "-z", "--full-tree", tree, "--", path):
        mode, kind, blob = line.partition("\t")[0].split()
        if kind == "blob":
            return trees.TreeEntry(mode, blob)
        break
    return None
