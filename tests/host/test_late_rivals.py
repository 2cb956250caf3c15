"""What commands say and count while one agent of a comparison has finished, and its rival has not."""

import pytest

from agentshell_core.store import comparisons
from agentshell_core.store.store import Store

from ..helpers import block_until, cli, cli_json, configure
from ..projects.samples import commit_files

pytestmark = [pytest.mark.usefixtures("repo"), pytest.mark.full]


@pytest.fixture
def race(tmp_path):
    """Start a comparison and wait until `fast` has passed. Give its id, that of `fast`, and the gate of `slow`."""
    gate = tmp_path / "gates/slow"
    gate.parent.mkdir()
    agents = {"fast": "write('made', 'x')", "slow": f"write('other', 'x'); until_file({str(gate)!r})"}
    configure(agents, in_sandbox={"writable": [str(gate.parent)]})
    task = cli_json("compare", "--detach", "-a", "fast", "-a", "slow", "--check", "test -f made", "Make it")["id"]

    def passing():
        comparison = comparisons.find_comparison(Store(), task)
        return [key for key, each in comparison.candidates.items() if each.passed]

    (fast,) = block_until(passing)
    block_until(lambda: cli("diff", fast).returncode == 0)  # Its session has come to rest.
    return task, fast, gate


@pytest.mark.parametrize("command", ["update", "check"])
def test_no_winner_is_named_and_the_rival_is(repo, race, command):
    _, fast, _ = race
    commit_files(repo, {"news": "n"})
    said = cli(command, fast).stdout
    assert "No winner yet" in said and "Keep the winner" not in said
    assert "slow (" in said and "is still running." in said


def test_the_comparisons_id_lists_who_can_be_taken_and_its_export_names_the_rival(race):
    task, fast, _ = race
    assert f"give its own id: {fast} (fast)." in cli_json("apply", task, code=1)["error"]["message"]
    assert "is still running" in cli("export", task).stdout


def test_an_early_pick_counts_once_the_rival_has_finished(race):
    task, fast, gate = race
    cli_json("land", fast, "-m", "Make it")
    gate.touch()
    said = cli("wait", task).stdout
    assert "You picked fast" in said and "Keep the winner" not in said
    assert [(row.agent, row.wins, row.entered) for row in comparisons.wins(Store())] == [("fast", 1, 1), ("slow", 0, 1)]


def test_a_rival_whose_result_was_not_stored_is_named(race):
    task, fast, gate = race
    before_the_disk_filled = comparisons.find_comparison(Store(), task)
    gate.touch()
    cli_json("wait", task)
    comparisons.save_comparison(Store(), before_the_disk_filled)
    outcome = cli_json("wait", task)
    assert [each["id"] for each in outcome["candidates"]] == [fast]
    assert "slow (" in outcome["warnings"][0] and f"agentshell check {task}" in outcome["warnings"][0]
    checked = cli_json("check", task)
    assert (len(checked["candidates"]), checked["winner"], checked["warnings"]) == (2, fast, [])
