"""Every kind of stored JSON file has a version and a fixture, and holds no command."""

import json
import os
import pkgutil
import re
from importlib import import_module

import msgspec
import pytest

import agentshell_core
from agentshell_core.host.protocol import COMMANDS
from agentshell_core.system.stored_json import VERSION_KEY, JsonFormat, NewerRecord
from agentshell_core.workspace.apply import journals
from agentshell_tui import memory

from .helpers import ROOT, cli_json, configure
from .host.helpers import data

FIXTURES = ROOT / "tests/fixtures/stored"
# These write JSON that does not outlive its process: for a test runner, and into a lock that is held.
WRITERS_OF_PASSING_JSON = {"shim_events.py", "locks.py"}


def all_formats():
    """Return each `JsonFormat` that is a constant of a module, by its name."""
    found = pkgutil.walk_packages(agentshell_core.__path__, "agentshell_core.")
    modules = [import_module(each.name) for each in found if not each.name.endswith(("__main__", "demo.program"))]
    constants = [value for module in [*modules, memory] for value in vars(module).values()]
    return {each.name: each for each in constants if isinstance(each, JsonFormat)}


def test_every_format_has_a_fixture_for_each_version_and_holds_no_command():
    for name, stored in all_formats().items():
        for version in range(1, stored.version + 1):
            fixture = FIXTURES / f"{name}.v{version}.json"
            assert json.loads(fixture.read_text())[VERSION_KEY] == version
        _, inner_types = msgspec.json.schema_components([stored.record_type])
        tags = {
            tag for each in inner_types.values() for tag in each.get("properties", {}).get("type", {}).get("enum", [])
        }
        assert not tags & {command.__name__ for command in COMMANDS}, name


def test_every_fixture_opens_and_is_the_same_after_it_is_stored_again(tmp_path, repo):
    formats = all_formats()
    for fixture in FIXTURES.glob("*.json"):
        stored = formats[fixture.name.partition(".")[0]]
        if stored is journals.FORMAT:
            record = journals.read(os.getcwd(), fixture)  # Its upgrade needs a checkout.
        else:
            record = stored.read(fixture)
        stored.write(tmp_path / "again.json", record)
        assert stored.read(tmp_path / "again.json") == record, fixture.name


def test_no_module_writes_json_without_a_format():
    writes_json = re.compile(r"write_(atomic|text|bytes)\(.*json\.(dumps|encode)\(")
    sources = [*ROOT.glob("core/**/*.py"), *ROOT.glob("agentshell_tui/**/*.py")]
    assert {path.name for path in sources if writes_json.search(path.read_text())} <= WRITERS_OF_PASSING_JSON


def test_a_file_of_a_later_release_is_named_and_never_replaced(tmp_path):
    later = json.dumps({VERSION_KEY: 99, "history": ["kept"]})
    (tmp_path / "ui.json").write_text(later)
    with pytest.raises(NewerRecord, match="newer agentshell"):
        memory.FORMAT.read(tmp_path / "ui.json")
    memory.remember(tmp_path, sent="new")
    assert (tmp_path / "ui.json").read_text() == later


@pytest.mark.full
def test_every_json_file_that_real_work_leaves_has_a_format(repo):
    configure({"p": "write('b.txt', prompt)"})
    task = cli_json("compare", "--detach", "-a", "p", "first")["id"]
    (candidate,) = cli_json("wait", task)["candidates"]
    cli_json("run", "-a", "p", "--access", "edit", "first")
    (repo / "b.txt").unlink()
    cli_json("apply", candidate["id"])
    formats = [each for each in all_formats().values() if each.pattern]
    known = {path: each for each in formats for path in data().glob(each.pattern)}
    assert {"task", "snapshot", "turn"} <= {each.name for each in known.values()}
    for path in data().rglob("*.json"):
        assert json.loads(path.read_text())[VERSION_KEY] == known[path].version, path
