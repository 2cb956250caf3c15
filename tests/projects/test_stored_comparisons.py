"""The stored form of a comparison, and the ids by which it and its sessions are found."""

import json

import pytest

from agentshell_core.engine.references import resolve
from agentshell_core.model.errors import StoreError, UsageError
from agentshell_core.model.record import SessionRecord
from agentshell_core.store import comparisons
from agentshell_core.store.store import Store

from ..helpers import ROOT, catalog

# Each file is a row as that version of the format wrote it. A released one never changes.
FIXTURES = ROOT / "tests/fixtures/comparisons"


def fixture(version):
    return json.loads((FIXTURES / f"v{version}.json").read_text())


def put_row(row):
    with Store().transaction() as db:
        db.execute("INSERT INTO comparisons VALUES (?, ?)", (row["id"], json.dumps(row)))


def get_row(comparison_id):
    with Store().transaction() as db:
        (record,) = db.execute("SELECT record FROM comparisons WHERE id = ?", (comparison_id,)).fetchone()
    return json.loads(record)


def assert_holds_all_of(new, old, place="comparison"):
    if isinstance(old, dict):
        for key, value in old.items():
            assert key in new, f"{place}.{key} is lost"
            assert_holds_all_of(new[key], value, f"{place}.{key}")
    elif isinstance(old, list):
        for new_item, old_item in zip(new, old, strict=True):
            assert_holds_all_of(new_item, old_item, f"{place}[]")
    else:
        assert new == old, place


@pytest.mark.parametrize("version", range(comparisons.FORMAT_VERSION + 1))
def test_a_comparison_of_each_version_opens_and_is_stored_again_whole(version):
    old = fixture(version)
    assert old.pop("format_version", 0) == version
    put_row(fixture(version))

    comparison = comparisons.find_comparison(Store(), old["id"])
    assert len(comparison.candidates) == 3
    assert comparison.picked in comparison.candidates
    comparisons.save_comparison(Store(), comparison)

    new = get_row(old["id"])
    assert new["format_version"] == comparisons.FORMAT_VERSION
    assert_holds_all_of(new, old)


def test_a_comparison_of_a_later_version_is_refused_and_not_taken_for_damaged():
    row = fixture(comparisons.FORMAT_VERSION) | {"format_version": comparisons.FORMAT_VERSION + 1}
    put_row(row)
    with pytest.raises(StoreError, match="newer agentshell") as raised:
        comparisons.find_comparison(Store(), row["id"])
    assert not raised.value.is_damage


def test_an_id_may_be_cut_short_and_loosely_typed_while_only_one_thing_fits_it():
    for comparison_id in ("abc111111111", "abc122222222"):
        put_row(fixture(comparisons.FORMAT_VERSION) | {"id": comparison_id})
    Store().save(SessionRecord(id="abd333333333", agent="demo", cwd="/", project="/", updated=0))

    comparison = resolve(catalog(), " ABC11\n")
    assert (comparison.session, comparison.comparison.id) == (None, "abc111111111")
    assert resolve(catalog(), " ABD ").session == "abd333333333"
    for reference, complaint in [
        ("ab", "fits several ids: abc111111111, abc122222222.*abd333333333"),
        ("abc1", "fits several ids"),
        ("fff", "There is no session"),
        (" ", "is empty"),
    ]:
        with pytest.raises(UsageError, match=complaint):
            resolve(catalog(), reference)
