"""A candidate stands as the latest turn in its worktree has left it, whichever process or agent took that turn."""

import pytest

from ..helpers import cli, cli_json, configure, git

pytestmark = [pytest.mark.usefixtures("repo"), pytest.mark.full]
# The word after the last DO in its prompt says what it does. A number is a cost that it reports.
OBEDIENT = """
order = prompt.rpartition('DO ')[2].split()[0]
if order in ('make', 'crash'):
    write('made', 'x')
if order == 'spoil':
    write('spoilt', 'x')
if order == 'crash':
    os._exit(3)
if order == 'hang':
    say('up'); time.sleep(300)
if order == 'talk':
    say('Done.')
if order.isdigit():
    say('Paid.'); raw(update('usage_update', used=1, size=9, cost={'amount': int(order), 'currency': 'USD'}))
"""
CHECK = "test -f made && test ! -f spoilt"


def compared(order):
    """Compare `a` with an idle rival, and return the ids of the comparison and of `a`."""
    configure({"a": OBEDIENT, "c": OBEDIENT, "idle": "pass"})
    code = 0 if order == "make" else 3
    answer = cli_json("compare", "-a", "a", "-a", "idle", "--check", CHECK, f"DO {order}", code=code)
    data = answer.get("data", answer)
    return data["id"], next(each["id"] for each in data["candidates"] if each["agent"] == "a")


def entry_of(session, data):
    return next(each for each in data["candidates"] if each["id"] == session)


@pytest.mark.parametrize(
    ("words", "status"),
    [(["DO crash"], "failed"), (["--timeout", "1", "DO hang"], "timed_out"), (["-a", "c", "DO crash"], "failed")],
)
def test_one_that_fails_in_a_later_turn_neither_wins_nor_lands(words, status):
    comparison, a = compared("make")
    assert cli("run", "--resume", a, *words).returncode != 0
    assert "did not run to its end" in cli_json("land", a, "-m", "Make it", code=1)["error"]["message"]
    data = cli_json("check", comparison, code=3)["data"]
    assert (entry_of(a, data)["status"], data["winner"]) == (status, None)


def test_one_that_succeeds_in_a_later_turn_wins_with_both_turns_counted():
    comparison, a = compared("crash")
    cli_json("run", "--resume", a, "DO rest")
    data = cli_json("check", comparison)
    assert (entry_of(a, data)["status"], entry_of(a, data)["rounds"], data["winner"]) == ("succeeded", 2, a)


def test_work_that_was_handed_over_is_named_after_both_and_wins_for_neither():
    comparison, a = compared("rest")
    cli_json("run", "--resume", a, "-a", "c", "DO make")
    assert "a+c wins" in cli("check", comparison).stdout
    assert cli_json("land", comparison, "-m", "Make it")["landed"][0]["files"] == ["made"]
    assert "No picks yet" in cli("wins").stdout


def test_the_figures_count_each_turn_of_each_hand_over_once():
    comparison, a = compared("1")
    first_duration = entry_of(a, cli_json("check", comparison, code=3)["data"])["duration"]
    second = cli_json("run", "--resume", a, "-a", "c", "DO 2")
    third = cli_json("run", "--resume", second["id"], "-a", "a", "DO 4")
    duration = first_duration + second["duration"] + third["duration"]
    for _ in range(2):
        entry = entry_of(a, cli_json("check", comparison, code=3)["data"])
        assert (entry["cost"], entry["rounds"]) == (7, 3)
        assert entry["duration"] == pytest.approx(duration, abs=0.02)


def test_a_hand_over_of_unknown_cost_leaves_the_sum_partial():
    comparison, a = compared("1")
    cli_json("run", "--resume", a, "-a", "c", "DO talk")
    entry = entry_of(a, cli_json("check", comparison, code=3)["data"])
    assert (entry["cost"], entry["reported_cost"], entry["is_cost_partial"]) == (None, 1, True)


def test_a_hand_over_lands_only_if_it_passes_its_parents_check(repo):
    _, a = compared("make")
    successor = cli_json("run", "--resume", a, "-a", "c", "DO spoil")["id"]
    assert "failed its check" in cli_json("land", successor, "-m", "Make it", code=1)["error"]["message"]
    assert not (repo / "made").exists()


@pytest.mark.parametrize(("order", "code"), [("make", 0), ("spoil", 1)])
@pytest.mark.parametrize("flags", [(), ("--detach",)])
def test_a_run_lands_only_if_it_passes_the_projects_check(repo, order, code, flags):
    configure({"a": OBEDIENT}, check=CHECK)
    session = cli_json("run", "-a", "a", "--worktree", "--access=edit", *flags, f"DO {order}")["id"]
    if flags:
        cli_json("wait", session)
    cli_json("land", session, "-m", "Make it", code=code)
    has_landed = git(repo, "log", "-1", "--format=%s").strip() == "Make it"
    assert has_landed == (order == "make")


def test_a_run_whose_crash_was_undone_lands(repo):
    configure({"a": OBEDIENT})
    session = cli_json("run", "-a", "a", "--worktree", "--access=edit", "DO spoil")["id"]
    cli_json("run", "--resume", session, "DO crash", code=1)
    cli_json("undo", session)
    assert cli_json("land", session, "-m", "Spoil it")["landed"][0]["files"] == ["spoilt"]
