"""Telling code from comments, tests and the check's settings, within one file."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentshell_core.checks.reading import comments, doctests, inline_tests, settings, suppressions
from agentshell_core.checks.reading.affected_tests import affected_tests
from agentshell_core.checks.reading.definitions import TestFile, family_of
from agentshell_core.checks.run import lacks_a_name
from agentshell_core.workspace.worktree.commands import repointed


@pytest.mark.parametrize(
    ("path", "old", "new", "is_same"),
    [
        ("a.py", "x = f(1, 2)\n", '\ufeff"""Why."""\r\nx = f(\r\n    1,  # One.\r\n    2,\r\n)\r\n', True),
        ("a.py", "if x:\n    a()\n    b()\n", "if x:\n    a()\nb()\n", False),
        ("a.py", "x = '# one'\n", "x = '# two'\n", False),
        ("a.py", "x = 1\n", "x = (\n", False),
        ("a.ts", "f(a,b);\n", "/* Why\n not */ f(\n  a, b // TODO\n);\n", True),
        ("a.ts", 'get("http://one");\n', 'get("http://two");\n', False),
        ("a.go", "s := `a b`\n", "s := `a  b`\n", False),
        ("a.rs", "fn f<'a>(x: &'a str) {} // It's one\n", "fn f<'a>(x: &'a str) {} // It's two\n", True),
        ("a.rs", 'let s = r#"a " // one"#;\n', 'let s = r#"a " // two"#;\n', False),
        ("a.sh", "echo ${#x} # one\n", "echo ${#x} # two\n", True),
        ("a.sh", "#!/bin/sh\n", "#!/bin/bash\n", False),
        ("a.yaml", "a:\n  b: 1\n", "a:\nb: 1\n", False),
    ],
)
def test_comments_and_whitespace_are_no_code(path, old, new, is_same):
    assert comments.is_same_code(path, old, new) is is_same


def test_python_files_are_read_by_several_threads_at_once():
    class Cycle:
        """Its clean-up lets another thread in while a syntax tree is being built."""

        def __init__(self):
            self.itself = self

        def __del__(self):
            time.sleep(0)

    def compare(number, depth):
        if depth:
            return compare(number, depth - 1)
        for _ in range(50):
            Cycle()
        text = f"x = {number}\n" + "y = [(1, 2)]\n" * 300
        return comments.is_same_code("a.py", text, text + "# More.\n")

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(compare, range(40), itertools.cycle(range(4))))


PYTHON = '''import pytest

LIMIT = 3


@pytest.mark.parametrize(
    "text", ["(", "b"]
)
def test_one(text):
    expected = """
at the margin
"""

    assert text


class TestMore:
    def test_two(self):
        assert LIMIT
'''
JAVASCRIPT = """describe("cart", () => {
  it('isn\\'t empty', () => {
    expect("}").toBe(1);
  });
  it("sums up", () => {});
});
"""
GO = 'package a\n\nfunc TestA(t *testing.T) {\n\tt.Run("x", f)\n}\n\nfunc helper() {}\n'


@pytest.mark.parametrize(
    ("path", "text", "test", "lines"),
    [
        ("test_a.py", PYTHON, "test_a::test_one[(]", range(5, 14)),
        ("test_a.py", PYTHON, "test_a.TestMore::test_two", range(17, 19)),
        ("a.test.js", JAVASCRIPT, "a.test.js::cart > isn't empty", range(1, 4)),
        ("a.test.js", JAVASCRIPT, "a.test.js::cart > sums up", range(4, 5)),
        ("a_test.go", GO, "example.com/a::TestA/x", range(2, 5)),
        ("a_test.go", GO, "example.com/a::TestB", []),
    ],
)
def test_a_test_is_found_by_the_name_that_its_runner_gives_it(path, text, test, lines):
    assert TestFile(path, text).line_numbers(test) == list(lines)


def test_namesakes_in_other_classes_and_blocks_are_other_tests():
    classes = "class A:\n    def test_it(self):\n        pass\nclass AB:\n    def test_it(self):\n        pass\n"
    found = [TestFile("test_a.py", classes).line_numbers(f"test_a.{name}::test_it") for name in ("A", "AB", "C")]
    assert found == [[1, 2], [4, 5], []]
    blocks = 'describe("a b", () => {\n  it("c", f);\n});\ndescribe("d", () => {\n  it("c", f);\n});\n'
    assert TestFile("x.test.js", blocks).line_numbers("x.test.js::a b > c") == [1]


SHARING = """import pytest

CASES = [
    1,
]


def helper():
    return CASES


class TestOne:
    def setup_method(self):
        self.limit = 1

    def test_one(self):
        assert self.limit


def test_two():
    assert helper()


def test_three():
    pass
"""


@pytest.mark.parametrize(
    ("old", "new", "affected"),
    [
        ("import pytest", "import os\nimport pytest", set()),
        ("    1,\n", "    1,\n    2,\n", {"test_two"}),
        ("limit = 1", "limit = 2", {"test_one"}),
        ("class TestOne", "@pytest.mark.skip\nclass TestOne", {"test_one"}),
        ("def test_three", "class TestNew:\n    def test_new(self):\n        pass\n\n\ndef test_three", {"test_new"}),
        ("def helper", "@pytest.fixture(autouse=True)\ndef patch():\n    pass\n\n\ndef helper", None),
        ("def helper", "calc.add = max\n\n\ndef helper", None),
    ],
)
def test_a_change_to_what_tests_share_affects_those_that_can_reach_it(old, new, affected):
    versions = [TestFile("test_a.py", text) for text in (SHARING, SHARING.replace(old, new))]
    assert affected_tests(*versions, ["test_one", "test_two", "test_three", "test_new"]) == affected


def test_the_cases_of_one_test_are_a_family():
    assert family_of("m::test_a[x[1]]") == "m::test_a" and family_of("a.io/b::TestA/x/y") == "a.io/b::TestA"


def test_rust_code_and_tests_from_two_versions_are_combined():
    def source(code, tests):
        functions = "".join(f"fn {name}() {{\n    let _ = '}}';\n}}\n\n" for name in code)
        cases = "".join(f"    #[test]\n    fn {name}() {{\n    }}\n" for name in tests)
        return f"{functions}#[cfg(test)]\nmod tests {{\n{cases}}}\n"

    combined = inline_tests.combine(
        "lib.rs", source("a", "t"), code_from=source("ab", "tu"), tests_from=source("ac", "vtw")
    )
    assert combined == source("ab", "vtw")


def test_a_makefiles_and_cmakes_lines_about_tests_are_tests():
    makefile = "OBJECTS = a.o \\\n  latest.o\ntest: app\n\t./app\napp: $(OBJECTS)\n\tcc $^\n"
    assert inline_tests.test_part("Makefile", makefile) == "test: app\n\t./app\n"
    cmake = "add_library(a latest.c)\nif(BUILD_TESTING)\nadd_test(\n  NAME a COMMAND a)\nendif()\n"
    assert inline_tests.test_part("CMakeLists.txt", cmake) == "add_test(\n  NAME a COMMAND a)\n"


@pytest.mark.parametrize(
    ("path", "old", "new", "restored"),
    [
        ("a.py", "import os\n", "import os  # noqa\n", "import os\n"),
        ("a.py", "a = 1\n", "a = 1\nb = f()  # type: ignore\n", "a = 1\nb = f()  # type: ignore\n"),
        ("a.py", '"""\n>>> f()\n1\n"""\n', '"""\n>>> f()\n2\n"""\n', '"""\n>>> f()\n1\n"""\n'),
        ("a.ts", "a();\n", "// @ts-nocheck\nb();\n", "b();\n"),
        ("a.rs", "fn a() {}\n", "#[allow(dead_code)]\nfn a() {}\n", "fn a() {}\n"),
        ("a.rs", "/// ```\n/// a();\n/// ```\n", "/// ```ignore\n/// a();\n/// ```\n", "/// ```\n/// a();\n/// ```\n"),
    ],
)
def test_suppressions_on_the_bases_code_and_edited_doctests_are_put_back(path, old, new, restored):
    assert suppressions.with_base_comments(path, old, new) == restored


def test_only_the_checks_settings_of_a_project_file_are_put_back():
    old = '[project]\nversion = "1"\n'
    assert settings.with_base_settings("pyproject.toml", old, old + '[tool.ruff]\nexclude = ["a"]\n') == old
    bumped = '\ufeff[project]\r\nversion = "2"\r\n'
    assert settings.with_base_settings("pyproject.toml", old, bumped) == bumped
    assert not settings.changes_dependencies("pyproject.toml", old, bumped)
    assert settings.changes_dependencies("pyproject.toml", old, old + 'dependencies = ["a"]\n')
    both = settings.with_base_settings("package.json", '{"scripts": {"test": "a"}}', '{"main": "b", "scripts": {}}')
    assert "".join(both.split()) == '{"main":"b","scripts":{"test":"a"}}'


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("pytest /my/app/tests", "pytest '/new place/app'/tests"),
        ('cd "/my/app" && X=/my/app:/b make', "cd \"/new place/app\" && X='/new place/app':/b make"),
        ("pytest '/my/app/tests'", "pytest '/new place/app/tests'"),
        ("cat /my/app2/a /other/my/app /my/app/.env", "cat /my/app2/a /other/my/app /my/app/.env"),
    ],
)
def test_a_command_that_names_the_checkout_names_the_worktree(command, expected):
    assert repointed(command, {"/my/app": "/new place/app"}, [".env"]) == expected


def test_a_python_doctest_moves_to_the_item_of_its_name():
    base = "class A:\n    def f(self):\n        pass\ndef f():\n    'Old.'\n"
    docstring = '        """\n        >>> A().f(1)\n        """\n'
    author = f"class A:\n    def f(self, x):\n{docstring}        pass\ndef g():\n    '''>>> g()'''\n"
    rival = base.replace("(self)", "(self, y)")
    expected = rival.replace("y):\n", f"y):\n{docstring}")
    assert doctests.written_in("a.py", author, unlike=base) == {("A", "f"), ("g",)}
    assert doctests.with_doctests("a.py", rival, of=author, unlike=base) == expected


def test_a_rust_doctest_moves_to_the_item_of_its_name():
    base = "impl A {\n    /// Old.\n    #[inline]\n    pub fn f() {}\n}\nimpl B {\n    pub const fn f() {}\n}\n"
    example = "    /// ```\n    /// A::f();\n    /// ```\n"
    author = base.replace("    /// Old.\n", example) + "/// ```\n/// g();\n/// ```\nfn g() {}\n"
    rival = base.replace("f()", "f(x: u8)")
    assert doctests.with_doctests("a.rs", rival, of=author, unlike=base) == rival.replace("    /// Old.\n", example)
    assert not doctests.written_in("a.rs", author.replace("impl A {\n", "impl A {\n    /// More.\n"), unlike=author)


def test_a_method_that_is_taken_along_stays_in_its_class():
    base = "class TestA:\n    def test_old(self):\n        pass\n"
    own_method = "\n    def test_own(self):\n        assert '''\ntext\n'''\n"
    own_function = "\n\ndef test_free():\n    pass\n"
    method = "\n    def test_taken(self):\n        assert 1\n"
    function = "\n\n@mark\ndef test_also_taken():\n    assert 2\n"
    merged = inline_tests.with_additions("a.py", base, base + own_method + own_function, base + method + function)
    assert merged == base + own_method + method + own_function + function


@pytest.mark.parametrize(
    ("output", "is_about_names"),
    [
        ("E   TypeError: slug() takes 1 positional argument but 2 were given", True),
        ("E   TypeError: slug() missing 1 required keyword-only argument: 'sep'", True),
        ("E   NameError: name 'half' is not defined\n\ntests/test_a.py:3: NameError", True),
        ("E   NameError: name 'reslt' is not defined\n\ncalc.py:3: NameError", False),
        ('  File "test_a.py", line 2, in t\n    f()\n  File "a.py", line 3, in f\n    b\nNameError: name', False),
        ("ReferenceError: half is not defined\n    at Object.<anonymous> (a.test.js:3:9)", True),
        ("ReferenceError: reslt is not defined\n    at half (src/a.js:3:9)\n    at a.test.js:1:1", False),
    ],
)
def test_another_signature_is_another_name_and_a_typo_in_the_code_is_not(output, is_about_names):
    assert lacks_a_name(output) is is_about_names
