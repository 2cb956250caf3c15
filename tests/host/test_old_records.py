"""The records of tasks: those that the last release wrote, damaged ones, and those of a later release."""

import json

import msgspec

from agentshell_core.model.commands.live import OpenTask
from agentshell_core.model.message import Message
from agentshell_core.store import task_records

from ..helpers import ROOT


def released_record():
    return json.loads((ROOT / "tests/fixtures/stored/task.v0.json").read_text())


def store(data, name, content):
    (data / "tasks").mkdir(exist_ok=True)
    (data / f"tasks/{name}.json").write_text(json.dumps(content))


def test_a_task_with_a_schema_is_still_listed_and_keeps_that_schema(tmp_path):
    store(tmp_path, "8e077d7831c6", released_record())
    for number, unreadable in enumerate([{}, [], {"opening": 1}, {"format_version": "x"}, {"format_version": 99}]):
        store(tmp_path, number, unreadable)
    (record,) = task_records.load_all(tmp_path)
    assert record.settings.options.schema == {"type": "object"}


def test_a_released_record_keeps_its_settings_and_its_prompts(tmp_path):
    released = released_record()
    released["unsent"] = ["came back"]
    released["members"][0]["queue"] = ["queued"]
    store(tmp_path, "8e077d7831c6", released)
    (record,) = task_records.load_all(tmp_path)
    assert record.returned == (Message("came back"),)
    assert record.members[0].queue == (Message("queued"),)
    settings = json.loads(msgspec.json.encode(record.settings))
    for name in released["opening"].keys() - {"type", "options"}:
        assert settings[name] == released["opening"][name]


def test_every_setting_of_a_task_is_stored():
    assert set(task_records.TaskSettings.__struct_fields__) == set(OpenTask.__struct_fields__)
