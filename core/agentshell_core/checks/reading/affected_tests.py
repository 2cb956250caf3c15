"""Which of a file's tests can be affected by a change to the lines that they share, such as a helper or a table."""

import re
from collections.abc import Collection
from difflib import SequenceMatcher

from .definitions import TestFile

_DEFINITION = re.compile(
    r"(export |async |pub )*(def|class|func|fn|function|var|let|const|type) (?P<declared>\w+)|(?P<assigned>\w+)\s*[:=]"
)
# A runner uses these by itself, although no test names them.
_USED_BY_THE_RUNNER = re.compile(r"autouse|pytest(mark|_\w+)|(?i:set_?up|tear_?down)|\b(TestMain|init|load_tests)\b")


def affected_tests(old: TestFile, new: TestFile, tests: Collection[str]) -> set[str] | None:
    """Return the tests that the change to the file's shared lines can reach, or None if it can reach any of them."""
    old_shared = old.shared_lines(tests)
    new_shared = new.shared_lines(tests)
    matcher = SequenceMatcher(None, list(old_shared.values()), list(new_shared.values()), autojunk=False)
    removed: list[int] = []
    added: list[int] = []
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag != "equal":
            removed += list(old_shared)[old_start:old_end]
            added += list(new_shared)[new_start:new_end]

    by_removal = _reached_by(old, removed, old_shared, tests)
    by_addition = _reached_by(new, added, new_shared, tests)
    if by_removal is None or by_addition is None:
        return None
    return by_removal | by_addition


def _reached_by(file: TestFile, changed: list[int], shared: dict[int, str], tests: Collection[str]) -> set[str] | None:
    """Return the tests that lie in a block with one of the changed lines, or use what such a block defines."""
    lines_of_test = {name: file.line_numbers(name) for name in tests} if changed else {}
    first_lines = {lines[0] for lines in lines_of_test.values() if lines}
    reached: set[str] = set()
    waiting = list(changed)
    seen: set[range] = set()
    while waiting:
        blocks = file.blocks_around(waiting.pop())
        holding_tests = [block for block in blocks if not first_lines.isdisjoint(block)]
        if not blocks:
            return None
        block = holding_tests[0] if holding_tests else blocks[-1]
        if block in seen:
            continue
        seen.add(block)
        reached.update(name for name, lines in lines_of_test.items() if lines and lines[0] in block)

        name = _name_defined_by(file, block)
        if not holding_tests and (name is None or _is_used_by_the_runner(file, block)):
            return None
        if name:
            use = re.compile(rf"\b{name}\b")
            waiting += [number for number, line in shared.items() if number not in block and use.search(line)]
            reached.update(test for test in tests if use.search(file.definition(test)))
    return reached


def _name_defined_by(file: TestFile, block: range) -> str | None:
    """Return the name of the function, class or variable that a block defines at the top of the file."""
    for number in block:
        match = _DEFINITION.match(file.lines[number])
        if match:
            return match["declared"] or match["assigned"]
    return None


def _is_used_by_the_runner(file: TestFile, block: range) -> bool:
    return any(_USED_BY_THE_RUNNER.search(file.lines[number]) for number in block)
