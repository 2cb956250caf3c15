"""Telling a candidate's changes to the tests from its changes to the code."""

import configparser
import json
import os
import re
import tomllib
from typing import NamedTuple

from ..policy import shell
from ..workspace import trees
from ..workspace.changes import is_test_file, patch

_INTERPRETER = re.compile(r"(ba|z|da)?sh|python[\d.]*|node|tsx|ruby|perl|php")
_RUNNER_FILES = {"make": ("makefile", "gnumakefile"), "just": ("justfile",), "rake": ("rakefile",)}
_SKIP_MARK = re.compile(
    rb"^\+.*(skip|xfail|expectedFailure|\.only\b|\.todo\b|\bx(it|describe|test)\(|#\[ignore|@Disabled|@Ignore)",
    re.IGNORECASE | re.MULTILINE,
)
_ADDED_LINE = re.compile(rb"^\+(?!\+\+ )[ \t]*[^\s#/]", re.MULTILINE)
_MAX_INSPECTED = 500


class TestChanges(NamedTuple):
    paths: list[str]
    changed_code: bool
    tree_with_base_tests: str
    hides_tests: bool  # It adds skip marks, or only deletes.


def files_that_run(check: str, folder: str) -> set[str]:
    """The scripts that a check starts, from the repository's root. `folder` is where it runs, from there too."""
    script, found = shell.parse(check), set()
    for command in script.commands + script.hidden:
        program, *arguments = [word.text for word in command.words] or [""]
        name = os.path.basename(program)
        operands = [word for word in arguments if not word.startswith("-")]
        if _INTERPRETER.fullmatch(name) and operands:
            found.add(operands[0])
        found |= {program, *_RUNNER_FILES.get(name, ())}
    return {os.path.normpath(os.path.join(folder, path)).lower() for path in found}


def _test_settings(name: str, content: bytes) -> object:
    """The part of a project file that says how tests run. The whole file, if it cannot be read."""
    try:
        text = content.decode("utf-8-sig")
        if name == "pyproject.toml":
            return [tomllib.loads(text).get("tool", {}).get(tool) for tool in ("pytest", "tox", "coverage")]
        if name == "package.json":
            package = json.loads(text or "{}")
            scripts = {key: value for key, value in package.get("scripts", {}).items() if "test" in key}
            return [scripts, *(package.get(key) for key in ("jest", "mocha", "ava", "vitest", "tap"))]
        parser = configparser.ConfigParser(interpolation=None)
        parser.read_string(text)
        return dict(parser["tool:pytest"]) if parser.has_section("tool:pytest") else None
    except (ValueError, AttributeError, RecursionError, configparser.Error):
        return content


def _changes_test_settings(objects: str, path: str, difference: trees.Difference) -> bool:
    name = os.path.basename(path)
    if name not in ("pyproject.toml", "package.json", "setup.cfg") or difference.old is None:
        return False
    old, *new = trees.read_blobs(objects, [entry.blob for entry in difference if entry])
    return _test_settings(name, old) != _test_settings(name, b"".join(new))


def find_test_changes(objects: str, base: str, tree: str, scripts: set[str]) -> TestChanges:
    differences = trees.differences(objects, base, tree)
    of_tests = {
        path: difference
        for path, difference in differences.items()
        if is_test_file(path) or path.lower() in scripts or _changes_test_settings(objects, path, difference)
    }
    restored = trees.edited(objects, tree, {path: difference.old for path, difference in of_tests.items()})
    existing = [path for path, difference in of_tests.items() if difference.old or path.endswith("conftest.py")]
    diff = patch(objects, base, tree, *existing[:_MAX_INSPECTED]) if existing else b""
    hides_tests = bool(diff) and (bool(_SKIP_MARK.search(diff)) or not _ADDED_LINE.search(diff))
    return TestChanges(list(of_tests), len(of_tests) < len(differences), restored, hides_tests)
