"""Reading the diff between two trees file by file, for a screen."""

import re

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


def require_trees(objects: str, *names: str) -> None:
    if not all(git.resolve(objects, name, "tree") for name in names):
        raise UsageError("The record of these files is gone. `agentshell clean --force` removes such records.")


def file_diffs(
    objects: str, old: str, new: str, *, root: str | None = None, ignores_whitespace: bool = False
) -> list[FileDiff]:
    """Return each file's diff. `root` is the checkout whose attributes say which files are generated."""
    require_trees(objects, old, new)
    listed = _listed(objects, old, new)
    sections = _sections(objects, old, new, ["--ignore-all-space"] * ignores_whitespace)
    marked = _generated_by_attribute(root or objects, [path for _, _, path in listed])
    found = []
    for header, old_path, path in listed:
        old_mode, new_mode, old_blob, new_blob, code = header.split()
        nothing = "0" * len(old_blob)
        # git shows a file that has become a link as one that is deleted and one that is added.
        pairs = [(old_blob, nothing), (nothing, new_blob)] if code == "T" else [(old_blob, new_blob)]
        bodies = [sections.get(pair, b"") for pair in pairs]
        data = b"".join(filter(None, bodies))
        is_too_large = len(data) > MAX_FILE_BYTES
        body = "" if is_too_large or None in bodies else data.decode(errors="replace")
        says_so = bool(_FROM_THE_TOP.match(body) and _GENERATED_MARK.search(body, 0, 500))
        found.append(
            FileDiff(
                path=well_formed(path),
                status=STATUS_WORDS.get(code[0], "modified"),
                old_path=old_path and well_formed(old_path),
                old_blob=None if code == "A" else old_blob,
                new_blob=None if code == "D" else new_blob,
                old_mode=None if code == "A" else old_mode,
                new_mode=None if code == "D" else new_mode,
                added=data.count(b"\n+"),
                removed=data.count(b"\n-"),
                content="binary" if None in bodies else "too large" if is_too_large else "text",
                is_generated=marked.get(path, says_so or bool(_GENERATED_NAME.search(path))),
                body=body,
            )
        )
    return found


def _listed(objects: str, old: str, new: str) -> list[tuple[str, str | None, str]]:
    """For each file: git's raw header, its old path if it was renamed, and its path."""
    fields, listed = iter(git.fields(objects, "diff-tree", "-r", *FIND_RENAMES, "-z", "--raw", old, new)), []
    for header in fields:
        old_path = next(fields) if header.split()[-1].startswith("R") else None
        listed.append((header.removeprefix(":"), old_path, next(fields)))
    return listed


def _sections(objects: str, old: str, new: str, options: list[str]) -> dict[tuple[str, str], bytes | None]:
    """The hunks by old and new blob, which spares reading git's quoted names. None stands for binary content."""
    patch = git.output(objects, "diff-tree", "-r", "-p", "-U3", "--full-index", *FIND_RENAMES, *options, old, new)
    sections: dict[tuple[str, str], bytes | None] = {}
    for section in patch.removesuffix(b"\n").split(b"\ndiff --git "):
        head, has_hunks, hunks = section.partition(b"\n@@ ")
        if blobs := _BLOBS.search(head):
            pair = blobs[1].decode(), blobs[2].decode()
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
    """Of a blob, which may be named as TREE:PATH."""
    length = int(git.git(objects, "cat-file", "-s", "--end-of-options", name))
    if length > MAX_FILE_BYTES:
        raise UsageError(f"This file has {size(length)}, and the limit for showing one is {size(MAX_FILE_BYTES)}.")
    return git.output(objects, "cat-file", "blob", "--end-of-options", name).decode(errors="replace")


def entry_at(objects: str, tree: str, path: str) -> trees.TreeEntry | None:
    for line in git.fields(objects, "ls-tree", "-z", "--full-tree", tree, "--", path)[:1]:
        mode, kind, blob = line.partition("\t")[0].split()
        return trees.TreeEntry(mode, blob) if kind == "blob" else None
    return None
