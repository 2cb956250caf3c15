"""What lands is what was checked."""

import pytest

from agentshell_core.client.client import connect
from agentshell_core.config import load_config
from agentshell_core.engine.landing import further_failures, merged_check
from agentshell_core.model.commands.work import Apply
from agentshell_core.model.errors import UsageError
from agentshell_core.model.landing import CommitChoice
from agentshell_core.workspace.apply import applying, merged_results
from agentshell_core.workspace.git import trees

from ..helpers import cli, cli_json, git
from ..landing import CHECK, CHECK_SCRIPT, REMOVE, USE, colleague, make_project, subjects, task
from .candidates import Candidate, data_folder
from .samples import PYTEST, commit_files, write_files


@pytest.fixture
def project(work):
    return make_project(work)


@pytest.mark.full
def test_work_that_newly_fails_on_a_moved_branch_is_stopped_until_it_is_forced(project):
    write_files(project, {".env": "API_TOKEN=walrus12345678\n"})
    candidate = task(USE)
    commit_files(project, {"notes": "The token is walrus12345678.\n"})
    colleague(project, "drop-old", "has-old")

    refused = cli_json("apply", candidate, "--commit", "Use it", code=1)
    assert "Nothing was changed" in refused["error"]["message"] and "--force" in refused["error"]["message"]
    merged = refused["data"]["merged_check"]
    assert (merged["passed"], merged["stopped"], merged["output"].strip()) == (False, True, "old is gone")
    assert "drop-old" in merged["prompt"] and "old is gone" in merged["prompt"]
    assert "The token is" in merged["prompt"] and "walrus" not in merged["prompt"]
    assert git(project, "status", "--short") == "" and subjects(project)[0] == "drop-old"
    assert cli_json("wins")["wins"] == []

    forced = cli_json("apply", candidate, "--force")
    assert forced["files"] == ["uses-old"] and "by force" in forced["warnings"][0]


@pytest.mark.some_cases
@pytest.mark.full
@pytest.mark.parametrize("command", [["land", "--yes"], ["apply"]], ids=["committed", "uncommitted"])
def test_of_two_tasks_that_fail_together_the_second_is_stopped_and_the_third_not_tried(project, command):
    first, second, third = task(REMOVE), task(USE), task("write('other', 'x')")
    data = cli_json(*command, first, second, third, code=1)["data"]
    assert [(each["id"], each["merged_check"]) for each in data["landed"]] == [(first, None)]
    assert (data["stopped"]["id"], data["not_tried"]) == (second, [third])
    assert not any((project / name).exists() for name in ("has-old", "uses-old", "other"))

    assert "The merged result passes the check." in cli(*command, third).stdout
    assert len(subjects(project)) == {"land": 3, "apply": 1}[command[0]]


@pytest.mark.full
def test_land_refuses_work_that_failed_its_own_check(project):
    fine = task("write('other', 'x')")
    compared = cli_json("compare", "-a", "p", "--check", CHECK, "DO write('uses-nothing', 'x')", code=3)
    failing = compared["data"]["candidates"][0]["id"]
    assert "has not passed its check" in cli_json("land", fine, failing, "--yes", code=1)["error"]["message"]
    assert git(project, "status", "--short") == "" and len(subjects(project)) == 1
    (landed,) = cli_json("land", failing, "-m", "Anyway", "--force")["landed"]
    assert "failed its check" in landed["warnings"][0] and subjects(project)[0] == "Anyway"


@pytest.mark.full
def test_another_branch_is_checked_and_named(project):
    candidate = task(USE)
    git(project, "switch", "-qc", "breaks")
    colleague(project, "drop-old", "has-old")
    assert cli_json("apply", candidate, code=1)["data"]["merged_check"]["stopped"]
    git(project, "switch", "-qc", "fits", "main")
    colleague(project, "news")
    applied = cli_json("apply", candidate, "--commit", "Use it")
    assert applied["merged_check"]["passed"]
    assert applied["warnings"] == ["This task started from main, and you are on fits."]


@pytest.mark.full
def test_a_check_that_the_project_fails_by_itself_stops_nothing(project):
    candidate = task("write('other', 'x')")
    commit_files(project, {"uses-missing": ""})
    applied = cli_json("apply", candidate)
    assert applied["files"] == ["other"] and "already did by itself" in applied["warnings"][0]


@pytest.mark.full
def test_a_plain_check_that_the_project_fails_does_not_hide_a_further_failure(project):
    commit_files(project, {"check.sh": CHECK_SCRIPT.replace("exit 1", "code=1") + "echo $PWD/$$; exit ${code:-0}\n"})
    breaking, harmless = task(USE), task("write('other', 'x')")
    commit_files(project, {"uses-missing": ""})
    colleague(project, "drop-old", "has-old")
    assert "old is gone" in cli_json("apply", breaking, code=1)["data"]["merged_check"]["prompt"]
    assert "already did by itself" in cli_json("apply", harmless)["warnings"][0]


@pytest.mark.parametrize(
    ("output", "is_more"),
    [
        ("/tmp/b2/lib.c:14: error: no name\n..F..\nFailed in 0.52s at 0xfe12", False),
        ("ok new_test\n\x1b[31mlib.c:9: error: no name\x1b[0m", False),
        ("lib.c:9: error: no name\nlib.c:20: error: no name", True),
        ("main.c:9: error: no name", True),
    ],
)
def test_what_differs_between_any_two_runs_is_no_further_failure(output, is_more):
    known = ["/tmp/a1/lib.c:9: error: no name\n.FF\nFailed in 1.3s at 0x77ab", "ok new_test"]
    assert further_failures.says_more(output, known) is is_more


@pytest.mark.full
def test_a_commit_that_needs_uncommitted_work_is_stopped_although_the_branch_has_not_moved(project):
    write_files(project, {"has-mine": "not committed\n"})
    candidate = task("write('uses-mine', 'yes')")
    refused = cli_json("land", candidate, "--yes", code=1)
    assert "would lack your uncommitted work" in refused["error"]["message"]
    assert refused["data"]["stopped"]["merged_check"]["prompt"] is None and len(subjects(project)) == 1
    git(project, "add", "has-mine")
    git(project, "commit", "-qm", "Mine")
    assert cli_json("land", candidate, "--yes")["landed"][0]["merged_check"] is None


@pytest.mark.full
def test_a_test_that_a_colleague_broke_does_not_hide_one_that_the_merge_breaks(project):
    commit_files(project, {"lib.py": "old = 1\n"})
    candidate = task(r"write('test_new.py', 'import lib\ndef test_new():\n    assert lib.old == 1\n')", PYTEST)
    commit_files(project, {"lib.py": "old = 2\n", "test_theirs.py": "def test_theirs():\n    assert False\n"})
    refused = cli_json("apply", candidate, code=1)
    assert refused["data"]["merged_check"]["new_failures"] == ["test_new::test_new"]
    commit_files(project, {"lib.py": "old = 1\n"})
    assert cli_json("apply", candidate)["merged_check"]["new_failures"] == []


@pytest.mark.full
def test_what_is_left_when_the_users_work_is_spared_is_checked(project):
    write_files(project, {"uses-old": "mine, and not committed\n"})
    candidate = task(f"os.remove('uses-old'); {REMOVE}")
    assert cli_json("apply", candidate, code=1)["data"]["merged_check"]["stopped"]
    assert (project / "has-old").exists()
    assert cli_json("apply", candidate, "--discard-mine")["merged_check"] is None


@pytest.mark.full
def test_uncommitted_work_cannot_hide_that_the_commit_fails(project):
    candidate = task(USE)
    colleague(project, "drop-old", "has-old")
    write_files(project, {"has-old": "back, but only in my files\n"})
    assert cli_json("apply", candidate, "--commit", "Use it", code=1)["data"]["merged_check"]["stopped"]
    assert cli_json("apply", candidate)["merged_check"]["passed"]


@pytest.mark.full
def test_what_the_set_up_command_makes_is_there_for_the_merged_result(work):
    project = make_project(work, worktree={"setup": "echo made > has-made"})
    candidate = task("write('uses-made', 'yes')")
    colleague(project, "news")
    assert cli_json("apply", candidate)["merged_check"]["passed"]


@pytest.fixture
def during_checks(monkeypatch):
    """Give a list of things for the user to do. Each check of a merged result takes the first, before it ends."""
    deeds = []
    real_check = merged_check.check

    async def check(*arguments, **options):
        found = await real_check(*arguments, **options)
        if deeds:
            deeds.pop(0)()
        return found

    monkeypatch.setattr(merged_check, "check", check)
    return deeds


@pytest.mark.full
async def test_what_the_user_does_during_the_check_is_checked_too(project, during_checks):
    candidate = task(USE)
    colleague(project, "news")
    async with connect(load_config()) as client:
        during_checks.append((project / "has-old").unlink)
        assert (await client.call(Apply(candidate, "."))).was_stopped
        git(project, "checkout", "has-old")

        during_checks += [lambda name=name: colleague(project, name) for name in ("one", "two", "three")]
        with pytest.raises(UsageError, match="changed during each of 3 checks"):
            await client.call(Apply(candidate, "."))
        assert git(project, "status", "--short") == ""

        during_checks.append(lambda: colleague(project, "harmless"))
        report = await client.call(Apply(candidate, ".", "Use it"))
        assert report.checked_on == git(project, "rev-parse", "HEAD^").strip()
    assert subjects(project)[:2] == ["Use it", "harmless"]


def test_a_commit_is_refused_if_the_branch_has_moved_since_the_check(project):
    candidate = Candidate(project).turn({"new": "n"})
    checked_on = git(project, "rev-parse", "HEAD").strip()
    candidate.apply()
    colleague(project, "news")
    outcome = applying.commit_applied(data_folder(), candidate.snapshot, CommitChoice("New"), checked_on=checked_on)
    assert outcome.commit is None and "after the merged result was checked" in outcome.notes[0]


def test_the_later_of_two_racing_commits_finds_the_work_committed(project):
    candidate = Candidate(project).turn({"new": "n"})
    checked_on = git(project, "rev-parse", "HEAD").strip()
    candidate.apply()
    first, second = (
        applying.commit_applied(data_folder(), candidate.snapshot, CommitChoice(message), checked_on=checked_on)
        for message in ("First", "Second")
    )
    assert first.commit
    assert (second.commit, second.was_committed_before, second.notes) == (None, True, [])


@pytest.mark.full
def test_only_a_result_that_differs_from_the_checked_one_needs_a_check(project):
    def unchecked(commits=False):
        outlook = merged_results.read(data_folder(), candidate.snapshot, discard_mine=False, commits=commits)
        return [sorted(trees.entries(candidate.snapshot.objects, each.after)) for each in outlook.unchecked]

    write_files(project, {"mine": "uncommitted\n"})
    candidate = Candidate(project).turn({"new": "n"})
    assert unchecked() == []
    assert unchecked(commits=True) == [[".gitignore", "check.sh", "has-old", "new"]]
    git(project, "add", "mine")
    git(project, "commit", "-qm", "The same files")
    assert unchecked(commits=True) == []
    candidate.apply()
    candidate.turn({"new": "a follow-up"})
    assert unchecked(commits=True) == []
    write_files(project, {"later": ""})
    assert unchecked() == [[".gitignore", "check.sh", "has-old", "later", "mine", "new"]]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["apply", "a", "b", "--commit", "x"], "agentshell land"),
        (["apply", "a", "--keep-commits"], "needs --commit or --branch"),
        (["land", "a", "b", "-m", "x"], "for one task"),
        (["land", "a", "-m", " "], "message is empty"),
        (["land", "a"], "Give --yes"),
    ],
)
def test_options_that_cannot_work_are_refused(repo, arguments, words):
    assert words in cli_json(*arguments, code=1)["error"]["message"]
