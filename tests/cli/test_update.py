"""`agentshell update`, and what commands show of where a task stands."""

import signal
import subprocess
from pathlib import Path

import pytest

from ..helpers import AGENTSHELL, block_until, cli, cli_json, configure, files, git
from ..projects.samples import PYTEST, commit_files
from ..sandboxes import needs_confined_agents

RESOLVER = """
if 'Resolve the conflicts' in prompt:
    write(Path.home() / 'outbox/told', prompt)
    exec((Path.home() / 'outbox/order').read_text())
else:
    write('a.txt', 'own\\n')
"""
RESOLVE = "may('edit', lambda: write('a.txt', 'both\\n'), path='a.txt')"
IS_REWRITTEN = 'read line < a.txt; test "$line" = own || test "$line" = both'


@pytest.fixture(autouse=True)
def on_main(repo):
    git(repo, "branch", "-M", "main")


def outbox(name):
    return Path.home() / "outbox" / name


def in_conflict(repo, order, *flags):
    """Return a comparison whose only candidate conflicts with main, and whose agent will carry this order out."""
    configure({"p": RESOLVER})
    outbox("order").write_text(order)
    done = cli_json("compare", "-a", "p", *flags, "Rewrite the list. Be brief.")
    if "--detach" in flags:
        done = cli_json("wait", done["id"])
    (repo / "a.txt").write_text("theirs\n")
    git(repo, "commit", "-qam", "Shorten the list")
    return done


@pytest.mark.full
def test_the_agent_resolves_a_conflict_and_the_work_is_checked_again_and_applies(repo):
    done = in_conflict(repo, RESOLVE, "--check", IS_REWRITTEN)
    assert (done["title"], done["branch"]) == ("Rewrite the list", f"rewrite-list-{done['id'][:4]}")
    cli_json("clean")
    updated = cli_json("update", done["id"])
    (candidate,) = updated["candidates"]
    assert (updated["update"]["resolved"], updated["update"]["gained"]) == (["a.txt"], 1)
    assert (candidate["check"]["passed"], candidate["behind"], candidate["rounds"]) == (True, 0, 2)
    told = outbox("told").read_text()
    assert "Shorten the list" in told and "own\n" in told and "theirs\n" in told
    cli_json("apply", done["id"])
    assert (repo / "a.txt").read_text() == "both\n"


@pytest.mark.full
@pytest.mark.parametrize(("order", "words"), [("say('done')", "conflict markers"), ("sys.exit(1)", "did not finish")])
def test_an_update_that_fails_leaves_the_candidate_as_it_was(repo, order, words):
    done = in_conflict(repo, order)
    folder = Path(done["candidates"][0]["workspace"]["worktree"])
    before = (files(folder), cli("diff", done["id"]).stdout)
    message = cli_json("update", done["id"], code=1)["error"]["message"]
    assert words in message and "as it was" in message
    assert (files(folder), cli("diff", done["id"]).stdout) == before
    outbox("order").write_text(RESOLVE)
    assert cli_json("update", done["id"])["update"]["resolved"] == ["a.txt"]


@pytest.mark.some_cases
@pytest.mark.full
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_an_update_that_is_stopped_or_killed_leaves_the_candidate_as_it_was(repo, sent):
    order = "write('half', 'x'); write(Path.home() / 'outbox/reached', ''); until_cancelled()"
    done = in_conflict(repo, order, "--check", IS_REWRITTEN)
    (candidate,) = done["candidates"]
    folder = Path(candidate["workspace"]["worktree"])
    before = files(folder)
    with subprocess.Popen([*AGENTSHELL, "update", done["id"]], stderr=subprocess.DEVNULL) as process:
        block_until(outbox("reached").exists)
        process.send_signal(sent)
    (checked,) = cli_json("check", done["id"])["candidates"]
    assert (checked["snapshot"], checked["behind"]) == (candidate["snapshot"], 1)
    assert files(folder) == before


@pytest.mark.full
def test_the_prompt_holds_nothing_of_a_file_that_the_agent_may_not_read(repo):
    done = in_conflict(repo, "say('cannot')", "--deny", "read:a.txt", "--best-effort", "--no-sandbox")
    cli_json("update", done["id"], code=1)
    told = outbox("told").read_text()
    assert "theirs\n" not in told and "Left out" in told


@pytest.mark.full
def test_ps_says_how_far_a_tasks_branch_has_moved(repo):
    done = in_conflict(repo, RESOLVE, "--detach")
    (task,) = cli_json("ps")["tasks"]
    assert (task["title"], task["branch"]) == (done["title"], done["branch"])
    assert (task["target"], task["behind"]) == ("main", 1)
    assert "main +1" in cli("ps").stdout
    assert f"Branch: {done['branch']} from main." in cli("update", done["id"]).stdout
    assert cli_json("ps")["tasks"][0]["behind"] == 0


@pytest.mark.full
def test_a_session_with_no_comparison_is_updated_and_bad_ids_are_refused(repo):
    configure({"p": "write('b.txt', 'own')"})
    session = cli_json("run", "-a", "p", "--access", "edit", "--worktree", "go")["id"]
    commit_files(repo, {"theirs": "theirs\n"})
    assert "which had gained 1 commit" in cli("update", session).stdout
    assert "theirs" not in cli("diff", session).stdout
    in_own_files = cli_json("run", "-a", "p", "--access", "edit", "go")["id"]
    assert "has no worktree" in cli_json("update", in_own_files, code=1)["error"]["message"]


@pytest.mark.full
@needs_confined_agents
def test_an_agent_that_rebases_in_the_sandbox_keeps_its_own_diff(repo):
    line = "echo own > b.txt; git add -A; git commit -qm own; git rebase -X theirs main"
    configure({"p": f"may(then=lambda: subprocess.run({line!r}, shell=True, capture_output=True), command={line!r})"})
    git(repo, "branch", "start")
    commit_files(repo, {"theirs": "theirs\n"})
    done = cli_json("compare", "-a", "p", "--sandbox", "--access", "full", "--base", "HEAD~", "go")
    (candidate,) = done["candidates"]
    assert Path(candidate["workspace"]["worktree"], "theirs").exists()
    assert (candidate["changes"]["files"], candidate["behind"]) == (["b.txt"], 0)


@pytest.mark.thorough
def test_rivals_on_different_bases_are_tested_on_their_own_work(repo):
    commit_files(repo, {"calc.py": "def double(x):\n    return x\n", "test_calc.py": "import calc\n"})
    fix = "write('calc.py', 'def double(x):\\n    return {}\\n'); "
    test = "write('test_own.py', 'import calc\\ndef test_two():\\n    assert calc.double(2) == 4\\n')"
    configure({"p": fix.format("2 * x") + test, "q": fix.format("x + x") + test})
    done = cli_json("compare", "-a", "p", "-a", "q", "--check", PYTEST, "go")
    helper = "import calc, helper\ncalc.double(helper.ONE)\n"
    commit_files(repo, {"helper.py": "ONE = 1\n", "test_calc.py": helper})
    first = next(each for each in done["candidates"] if each["agent"] == "p")
    with Path(first["workspace"]["worktree"], "test_own.py").open("a") as file:
        file.write("def test_helper():\n    import helper\n    assert calc.double(helper.ONE) == 2\n")
    by_agent = {each["agent"]: each for each in cli_json("update", first["id"])["candidates"]}
    assert (by_agent["p"]["behind"], by_agent["q"]["behind"]) == (0, 1)
    assert len(by_agent["p"]["check"]["tests"]["evidence"]) == 2
    for candidate in by_agent.values():
        assert candidate["changes"]["files"] == ["calc.py", "test_own.py"]
        assert candidate["check"]["tests"]["failed_rivals"] == []


@pytest.mark.full
def test_the_set_up_runs_on_the_new_base_and_is_no_part_of_the_diff(repo):
    commit_files(repo, {"version": "1\n"})
    configure({"p": "write('b.txt', 'own')"}, worktree={"setup": "read v < version; echo $v > built"})
    done = cli_json("compare", "-a", "p", "--check", 'read v < version; read b < built; test "$v" = "$b"', "go")
    commit_files(repo, {"version": "2\n"})
    updated = cli_json("update", done["id"])
    (candidate,) = updated["candidates"]
    assert (candidate["changes"]["files"], candidate["check"]["passed"]) == (["b.txt"], True)
    assert updated["base_check"]["passed"]


@pytest.mark.full
def test_an_update_whose_check_fails_is_kept_and_exits_as_check_does(repo):
    configure({"p": "write('b.txt', 'own')"})
    done = cli_json("compare", "-a", "p", "--check", "test -f b.txt && test ! -f theirs", "go")
    commit_files(repo, {"theirs": "theirs\n"})
    failed = cli_json("update", done["id"], code=3)["data"]
    assert failed["update"]["moved"]
    assert (failed["candidates"][0]["check"]["passed"], failed["candidates"][0]["behind"]) == (False, 0)


@pytest.mark.full
@pytest.mark.parametrize("flags", [(), ("--detach",)])
def test_an_updated_run_gets_the_projects_check(repo, flags):
    configure({"p": "write('made', 'x')"}, check="test -f made && test -f news")
    session = cli_json("run", "-a", "p", "--worktree", "--access=edit", *flags, "go")["id"]
    if flags:
        cli_json("wait", session)
    commit_files(repo, {"news": "n"})
    (candidate,) = cli_json("update", session)["candidates"]
    assert candidate["check"]["passed"] is True
