"""Adding some of a rival's tests to a candidate's work."""

from collections.abc import Collection

from ..model.checks import Check
from ..workspace.git import trees
from ..workspace.git.trees import TreeEntry
from .reading import inline_tests
from .reading.change import SortedChange, read_texts
from .reading.definitions import TestFile, family_of


def with_tests_of(tree: str, rival: SortedChange, rival_check: Check, wanted: Collection[str]) -> str:
    """Return `tree` with the wanted tests of a rival, and with the imports, helpers and data that it added for them."""
    wanted_families = set(map(family_of, wanted))
    written = rival_check.standing.written if rival_check.standing else []
    unwanted = [name for name in written if family_of(name) not in wanted_families]
    files_with_tests = {result.file for result in rival_check.by_test.values()}
    wanted_files = {rival_check.by_test[name].file for name in wanted}

    present = trees.entries(rival.objects, tree)
    own_texts = read_texts(rival.objects, {path: present[path] for path in rival.files if path in present})
    edits: dict[str, TreeEntry | None] = {}
    for path, file in rival.files.items():
        holds_only_other_tests = path in files_with_tests and path not in wanted_files
        if not file.changes_tests or file.new is None or holds_only_other_tests:
            continue
        if file.texts is None:
            edits[path] = present.get(path, file.new)
            continue
        old = file.texts.old
        new = TestFile(path, file.texts.new).without(
            name for name in unwanted if not TestFile(path, old).definition(name)
        )
        if file.changes_inline_tests:
            new = inline_tests.combine(path, old, code_from=old, tests_from=new)
        if path in own_texts:
            new = inline_tests.with_additions(path, old, own_texts[path], _as_in(path, new, old, unwanted))
        elif file.old or file.changes_inline_tests:
            continue  # The candidate has no such file to add them to.
        edits[path] = rival.stored(present.get(path, file.new), new)
    return rival.doctests_on(trees.edited(rival.objects, tree, edits), only=wanted)


def _as_in(path: str, new: str, old: str, tests: Collection[str]) -> str:
    """Return the new text, with these tests as the old one has them."""
    old_file = TestFile(path, old)
    new_file = TestFile(path, new)
    for name in tests:
        if old_file.definition(name) and new_file.definition(name):
            new = new.replace(new_file.definition(name), old_file.definition(name))
    return new
