"""The records of tasks that the last release wrote."""

import shutil

from agentshell_core.store import task_records

from ..helpers import ROOT


def test_a_task_with_a_schema_is_still_listed_and_keeps_that_schema(tmp_path):
    (tmp_path / "tasks").mkdir()
    shutil.copy(ROOT / "tests/fixtures/old_task_with_schema.json", tmp_path / "tasks/8e077d7831c6.json")
    for number, damaged in enumerate(["{}", "[]", '{"opening": 1}']):
        (tmp_path / f"tasks/{number}.json").write_text(damaged)
    (record,) = task_records.load_all(tmp_path)
    assert record.opening.options.schema == {"type": "object"}
