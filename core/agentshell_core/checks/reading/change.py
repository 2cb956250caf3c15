"""A candidate's change, sorted into its code, its tests and its settings for the check."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Literal, NamedTuple, get_args

from ...model.changes import ChangeKind, Substance
from ...workspace.git import git, trees
from ...workspace.git.changes import is_test_file, renames
from ...workspace.git.trees import TreeEntry
from . import comments, doctests, inline_tests, lookalikes, settings, suppressions

Role = Literal["code", "prose", "tests", "settings"]

# Larger files, and those beyond this count, are sorted by their names alone.
_MAX_READ_BYTES = 1_000_000
_MAX_READ_FILES = 500
_PROSE = re.compile(
    r"\.(md|markdown|rst|adoc)$|(^|/)(readme|change(s|log)|news|history|notes?|todo|plan|authors)(\.txt)?$",
    re.IGNORECASE,
)
_EXPECTED_OUTPUT = re.compile(r"expect|golden|snapshot|baseline|fixture|reference|\bwant", re.IGNORECASE)
_DECLARES_DEPENDENCIES = re.compile(
    r"(^|/)(package\.json|pyproject\.toml|setup\.(py|cfg)|requirements[^/]*\.(txt|in)|Pipfile|Gemfile|composer\.json"
    r"|go\.mod|mix\.exs|[^/]*\.lock|[^/]*-lock\.(json|yaml))$"
)
_LOCK_FILE = re.compile(r"(\.lock|-lock\.(json|yaml)|(^|/)go\.sum)$")
_KIND_BY_ROLE: dict[Role, ChangeKind] = {"code": "code", "prose": "prose", "tests": "tests", "settings": "tests"}
_KINDS_BY_WEIGHT: tuple[ChangeKind, ...] = get_args(ChangeKind)


class Versions(NamedTuple):
    """A file's text on the base and on the candidate. It is empty where there is no file."""

    old: str
    new: str


@dataclass
class ChangedFile:
    """One changed file. `texts` is None for one that is binary or too large to read."""

    path: str
    role: Role
    old: TreeEntry | None
    new: TreeEntry | None
    texts: Versions | None
    kind: ChangeKind = "code"
    removed_code: list[str] = field(default_factory=list)
    added_code: list[str] = field(default_factory=list)
    changes_inline_tests: bool = False
    writes_doctests: bool = False  # It adds or changes examples in its documentation.
    edits_settings: bool = False  # It changes the check's part of a project file, or adds a suppression.
    with_base_settings: str | None = None  # Its new text without such edits or edited doctests, if it has any.

    @property
    def changes_tests(self) -> bool:
        return self.changes_inline_tests or (self.role == "tests" and self.kind == "tests")

    @property
    def changes_settings(self) -> bool:
        return self.edits_settings or (self.role == "settings" and self.kind == "tests")

    @property
    def changes_doctests(self) -> bool:
        return self.writes_doctests or (self.with_base_settings is not None and not self.edits_settings)

    @property
    def changes_only_settings(self) -> bool:
        return self.changes_settings and self.kind == "tests"

    def test_texts(self) -> Versions:
        """Return the part of each version that is tests."""
        texts = self.texts or Versions("", "")
        if self.role == "tests":
            return texts
        return Versions(*(inline_tests.test_part(self.path, text) for text in texts))


@dataclass
class SortedChange:
    """All that differs between a candidate's `tree` and its `base`. Both are trees in the repository `objects`."""

    objects: str
    base: str
    tree: str
    files: dict[str, ChangedFile]
    substance: Substance

    @property
    def changes_tests(self) -> bool:
        return any(file.changes_tests or file.changes_doctests for file in self.files.values())

    @property
    def changes_settings(self) -> bool:
        return any(file.changes_settings for file in self.files.values())

    @property
    def changes_runner_settings(self) -> bool:
        """Return whether it changes settings that can affect a test, which a suppression in a source file cannot."""
        changed = [file for file in self.files.values() if file.changes_settings]
        return any(file.role == "settings" or not comments.is_program(file.path) for file in changed)

    @property
    def changes_behaviour(self) -> bool:
        """Return whether tests could tell its code from the base's."""
        return any(file.kind in ("code", "prose") for file in self.files.values())

    @property
    def dependency_file(self) -> str | None:
        """Return a file in which it asks for other packages than the base does, if there is one."""
        for path, file in self.files.items():
            is_declaration = _DECLARES_DEPENDENCIES.search(path) and file.kind == "code"
            if is_declaration and (file.texts is None or settings.changes_dependencies(path, *file.texts)):
                return path
        return None

    def with_base_tests(self) -> str:
        """Return a tree of its code, with the tests and the check's settings as the base has them."""
        edits: dict[str, TreeEntry | None] = {}
        for path, file in self.files.items():
            if file.role in ("tests", "settings"):
                edits[path] = file.old
            elif (
                file.texts
                and file.new
                and (file.changes_inline_tests or file.changes_settings or file.changes_doctests)
            ):
                text = file.texts.new if file.with_base_settings is None else file.with_base_settings
                text = inline_tests.combine(path, file.texts.old, code_from=text, tests_from=file.texts.old)
                text = doctests.with_doctests(path, text, of=file.texts.old, unlike=text)
                edits[path] = self.stored(file.new, text)
        return trees.edited(self.objects, self.tree, edits)

    def tests_on_base(self) -> str:
        """Return a tree of the base's code with this candidate's tests."""
        return self.tests_on(SortedChange(self.objects, self.base, self.base, {}, Substance("nothing", 0)))

    def tests_on(self, other: "SortedChange") -> str:
        """Return a tree of another candidate's code with this candidate's tests, and none of the other's own."""
        edits: dict[str, TreeEntry | None] = {}
        for path in {**other.files, **self.files}:
            mine = self.files.get(path)
            theirs = other.files.get(path)
            file = mine or other.files[path]
            if file.role == "tests":
                edits[path] = mine.new if mine else file.old
            elif mine and mine.changes_only_settings and not theirs:
                edits[path] = mine.new
            elif any(each and each.changes_inline_tests for each in (mine, theirs)):
                code_entry = theirs.new if theirs else file.old
                if code_entry and file.texts and all(each is None or each.texts for each in (mine, theirs)):
                    code = theirs.texts.new if theirs and theirs.texts else file.texts.old
                    tests = mine.texts.new if mine and mine.texts else file.texts.old
                    combined = inline_tests.combine(path, file.texts.old, code_from=code, tests_from=tests)
                    edits[path] = self.stored(code_entry, combined)
        return self.doctests_on(trees.edited(self.objects, other.tree, edits))

    def doctests_on(self, tree: str, only: Collection[str] | None = None) -> str:
        """Return a tree with the doctests that this candidate wrote, or with those named in `only`."""
        written = {path: file.texts for path, file in self.files.items() if file.writes_doctests and file.texts}
        if not written:
            return tree
        present = trees.entries(self.objects, tree)
        targets = {path: present[path] for path in written if path in present}
        edits: dict[str, TreeEntry | None] = {}
        for path, text in read_texts(self.objects, targets).items():
            versions = written[path]
            combined = doctests.with_doctests(path, text, of=versions.new, unlike=versions.old, only=only)
            edits[path] = self.stored(present[path], combined)
        return trees.edited(self.objects, tree, edits)

    def stored(self, like: TreeEntry, text: str) -> TreeEntry:
        """Store a text as a file with the mode of `like`."""
        return TreeEntry(like.mode, trees.store_bytes(self.objects, text.encode(errors="surrogateescape")))


def read_texts(objects: str, entries: Mapping[str, TreeEntry]) -> dict[str, str]:
    """Return the text of each of these files, by the same keys. Binary and very large files are left out."""
    files = {key: entry.blob for key, entry in entries.items() if entry.mode in (trees.FILE, trees.EXECUTABLE)}
    if not files:
        return {}
    listed = "".join(f"{blob}\n" for blob in files.values()).encode()
    sizes = git.git(objects, "cat-file", "--batch-check=%(objectsize)", stdin=listed).split("\n")
    small = [key for key, size in zip(files, sizes, strict=True) if size.isdigit() and int(size) <= _MAX_READ_BYTES]
    contents = zip(small, trees.read_blobs(objects, [files[key] for key in small]), strict=True)
    return {key: content.decode(errors="surrogateescape") for key, content in contents if b"\0" not in content}


def sort_change(objects: str, base: str, tree: str, scripts: set[str]) -> SortedChange:
    """Read a candidate's change. `scripts` are those that the check starts, which count as tests."""
    differences = trees.differences(objects, base, tree)
    to_read = list(differences.items())[:_MAX_READ_FILES]
    old_texts = read_texts(objects, {path: each.old for path, each in to_read if each.old})
    new_texts = read_texts(objects, {path: each.new for path, each in to_read if each.new})

    files = {}
    for path, (old, new) in differences.items():
        is_readable = (old is None or path in old_texts) and (new is None or path in new_texts)
        texts = Versions(old_texts.get(path, ""), new_texts.get(path, "")) if is_readable else None
        role = _role_of(path, scripts)
        if role == "tests" and path.lower() not in scripts and lookalikes.is_product_code(objects, base, path):
            role = "code"
        if role in ("code", "prose") and old and _is_expected_output(objects, base, path, is_readable):
            role = "tests"
        files[path] = ChangedFile(path, role, old, new, texts)
        _examine(files[path])

    weight = max((_KINDS_BY_WEIGHT.index(file.kind) for file in files.values()), default=0)
    kind = _KINDS_BY_WEIGHT[weight]
    size = _size(files, renames(objects, base, tree) if kind == "code" else {}, kind)
    return SortedChange(objects, base, tree, files, Substance(kind, size))


def _role_of(path: str, scripts: set[str]) -> Role:
    if settings.is_settings_file(path):
        return "settings"
    if is_test_file(path) or path.lower() in scripts:
        return "tests"
    return "prose" if _PROSE.search(path) else "code"


def _is_expected_output(objects: str, base: str, path: str, is_readable: bool) -> bool:
    """Return whether a data file is what tests compare against: only they name it, and they call it that."""
    if not is_readable or comments.is_program(path):
        return False
    name = os.path.basename(path)
    done = git.run(objects, "grep", "-z", "-I", "--fixed-strings", "-e", name, base, "--")
    mentions = [line.removeprefix(f"{base}:").split("\0") for line in os.fsdecode(done.stdout).split("\n") if line]
    mentions = [mention for mention in mentions if not _PROSE.search(mention[0])]
    if not all(is_test_file(mention[0]) or mention[0].endswith(".sh") for mention in mentions):
        return False
    return any(_EXPECTED_OUTPUT.search(text) for text in [path, *(mention[-1] for mention in mentions)])


def _examine(file: ChangedFile) -> None:
    """Work out what kind of change this is, and which lines of code it is made of."""
    path = file.path
    weightiest = _KIND_BY_ROLE[file.role]
    keeps_its_mode = file.old is None or file.new is None or file.old.mode == file.new.mode
    if file.texts is None or not keeps_its_mode:
        file.kind = weightiest
        return
    old, new = file.texts
    if file.role != "code":
        is_only_comments = file.old and file.new and comments.is_program(path) and comments.is_same_code(path, old, new)
        has_suppressions = is_only_comments and suppressions.with_base_comments(path, old, new) != new
        file.kind = _lightest_kind(old, new) if is_only_comments and not has_suppressions else weightiest
        return

    file.writes_doctests = bool(doctests.written_in(path, new, unlike=old))
    with_base_settings = settings.with_base_settings(path, old, new)
    restored = suppressions.with_base_comments(path, old, with_base_settings)
    if restored != new:
        file.with_base_settings = restored
        file.edits_settings = suppressions.with_base_comments(path, old, with_base_settings, with_doctests=False) != new
    if inline_tests.may_hold_tests(path):
        file.changes_inline_tests = not comments.is_same_code(path, *file.test_texts())
        old = inline_tests.code_part(path, old)
        restored = inline_tests.code_part(path, restored)

    appears_or_goes = file.old is None or file.new is None
    is_only_comments = comments.is_same_code(path, old, restored) and not (appears_or_goes and not (old or restored))
    if not is_only_comments:
        file.removed_code, file.added_code = _changed_lines(path, old, restored)
    elif file.changes_inline_tests or file.with_base_settings is not None:
        file.kind = "tests"
    else:
        file.kind = _lightest_kind(old, restored)


def _lightest_kind(old: str, new: str) -> ChangeKind:
    return "whitespace" if comments.differs_in_whitespace_only(old, new) else "comments"


def _changed_lines(path: str, old: str, new: str) -> tuple[list[str], list[str]]:
    """Return the lines of code that were removed, and those that were added."""
    old_lines = comments.code_lines(path, old)
    new_lines = comments.code_lines(path, new)
    removed = []
    added = []
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, old_lines, new_lines).get_opcodes():
        if tag != "equal":
            removed += old_lines[old_start:old_end]
            added += new_lines[new_start:new_end]
    return removed, added


def _size(files: Mapping[str, ChangedFile], renamed: Mapping[str, str], kind: ChangeKind) -> int:
    """Count the changed lines of code, or of prose where no code changed. A file with no lines counts as one."""
    size = 0
    for path, file in files.items():
        if file.kind != kind or kind not in ("code", "prose") or path in renamed.values():
            continue
        old = file.texts.old if file.texts else ""
        new_texts = files[renamed.get(path, path)].texts
        if _LOCK_FILE.search(path) or new_texts is None:
            size += 1
        elif path in renamed or kind == "prose":
            size += sum(map(len, _changed_lines(path, old, new_texts.new))) or 1
        else:
            size += len(file.removed_code) + len(file.added_code) or 1
    return size
