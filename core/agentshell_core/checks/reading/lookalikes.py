"""Telling a folder of tests from a part of the product that has a similar name, such as `openapi/spec/`."""

import os
import re

from ...workspace.git import git, trees
from ...workspace.git.changes import is_test_file
from . import comments

_AMBIGUOUS_NAMES = ("spec", "specs", "testing")
_IMPORT = re.compile(
    r"\s*(from|import|use|(pub )?mod|require\w*|#include)\b"
    r"|.*\b(require\(|from ['\"])"
    r'|\s*"[\w./-]+"$'  # This is a line in one of Go's lists of imports.
)


def is_product_code(objects: str, base: str, path: str) -> bool:
    """Return whether a source file only looks like a test, because of the name of a folder above it.

    That is so when the folder holds no file that is named as a test, and the product's own code imports from it.
    """
    parts = path.split("/")
    ambiguous = [number for number, name in enumerate(parts[:-1]) if name in _AMBIGUOUS_NAMES]
    if not ambiguous or not comments.is_program(path):
        return False
    other_parts = [name for number, name in enumerate(parts) if number not in ambiguous]
    if is_test_file("/".join(other_parts)):
        return False

    folder = "/".join(parts[: ambiguous[0] + 1])
    return not _holds_tests(objects, base, folder) and _is_imported_by_the_product(objects, base, folder)


def _holds_tests(objects: str, base: str, folder: str) -> bool:
    """Return whether a file in the folder is named as a test. A `tests/` folder inside it does not count."""
    for path in trees.entries(objects, base):
        if path.startswith(f"{folder}/"):
            inner_folder, name = os.path.split(path.removeprefix(f"{folder}/"))
            if is_test_file(name) and not is_test_file(f"{inner_folder}/"):
                return True
    return False


def _is_imported_by_the_product(objects: str, base: str, folder: str) -> bool:
    name = os.path.basename(folder)
    found = git.run(objects, "grep", "-z", "-I", "--word-regexp", "--fixed-strings", "-e", name, base, "--")
    for match in os.fsdecode(found.stdout).split("\n"):
        path, _, line = match.removeprefix(f"{base}:").partition("\0")
        is_source = comments.is_program(path) and not is_test_file(path)
        is_gos_own_package = line.strip().endswith('"testing"')
        if is_source and _IMPORT.match(line) and not is_gos_own_package:
            return True
    return False
