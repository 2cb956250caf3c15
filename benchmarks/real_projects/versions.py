"""A version of a project as its code and its tests, and the hunks between two versions."""

from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

# Rust keeps tests at the end of a source file. Such a file has a part in both `code` and `tests`.
INLINE_TESTS = "#[cfg(test)]\nmod "


class Version(NamedTuple):
    """Texts by path."""

    code: dict[str, str]
    tests: dict[str, str]

    def files(self):
        paths = sorted({*self.code, *self.tests})
        return {path: self.code.get(path, "") + self.tests.get(path, "") for path in paths}


class Hunk(NamedTuple):
    """The lines that replace those from `start` up to `end` of the old file."""

    path: str
    start: int
    end: int
    lines: list[str]


def read_version(project, release):
    """Read the code and the tests of one of a project's releases."""
    folder = project.download(release)
    tests = _read(folder, project.tests, project.folder)
    code = {}
    for path, text in _read(folder, project.code, project.folder).items():
        if path in tests:
            continue
        code[path], marker, inline_tests = text.partition(INLINE_TESTS)
        if marker:
            tests[path] = marker + inline_tests
    return Version(code, tests)


def _read(folder, patterns, prefix):
    texts = {}
    for pattern in patterns:
        for path in sorted(folder.glob(pattern)):
            texts[str(Path(prefix, path.relative_to(folder)))] = path.read_text()
    return texts


def hunks_between(old, new):
    """Return the hunks of a diff with three lines of context. A new file is one hunk."""
    hunks = []
    for path in sorted({*old, *new}):
        old_lines = old.get(path, "").splitlines(keepends=True)
        new_lines = new.get(path, "").splitlines(keepends=True)
        for group in SequenceMatcher(None, old_lines, new_lines).get_grouped_opcodes(3):
            _, old_start, _, new_start, _ = group[0]
            _, _, old_end, _, new_end = group[-1]
            hunks.append(Hunk(path, old_start, old_end, new_lines[new_start:new_end]))
    return hunks


def patched(old, hunks):
    """Return the texts with some of their hunks applied. A file that loses every line is gone."""
    texts = dict(old)
    for hunk in sorted(hunks, reverse=True):
        lines = texts.get(hunk.path, "").splitlines(keepends=True)
        lines[hunk.start : hunk.end] = hunk.lines
        texts[hunk.path] = "".join(lines)
        if not lines:
            del texts[hunk.path]
    return texts
