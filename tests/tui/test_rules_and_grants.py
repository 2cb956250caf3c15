"""Requests, grants and the rules screen, as the user meets them."""

import pytest

from agentshell_core.config import load_config
from agentshell_core.model.options import Options
from agentshell_core.model.rules import Policy, parse_rules
from agentshell_core.policy import grants, saved
from agentshell_tui.startup import Startup

from ..helpers import cli_json, configure, git
from .harness import running, until

pytestmark = pytest.mark.usefixtures("work")
RUNS_EACH_LINE = "say(str([may(command=line) for line in prompt.split(' THEN ')]))"


def kept(folder="."):
    return [(str(each.rule), each.scope) for each in grants.saved_grants(str(folder))]


async def go_to_request(ui, rule):
    await until(lambda: ui.panes[0].request.asked and rule in ui.panes[0].request.asked.rules)
    await ui.press("ctrl+y")
    await ui.see(f"Allow {rule}")


def denies(ui):
    return [list(map(str, session.request.policy.deny)) for session in ui.bench.sessions]


@pytest.mark.full
async def test_a_grant_is_exact_wider_or_edited_and_holds_where_it_was_given(repo, tmp_path, monkeypatch):
    configure({"p": RUNS_EACH_LINE})
    async with running("p", size=(80, 24)) as ui:
        await ui.send("git commit -m one THEN git commit -m two THEN make a THEN make b", wait=False)
        await go_to_request(ui, "bash:git commit -m one")
        await ui.press("w")
        await ui.see("Allow bash:git commit *")
        await ui.press("a")
        await go_to_request(ui, "bash:make a")
        await ui.press("e", "backspace", "?", "enter", "A")
        await ui.see("[True, True, True, True]")
    assert kept() == [("bash:git commit *", "project"), ("bash:make ?", "everywhere")]
    assert git(repo, "status", "--porcelain") == ""
    git(repo, "worktree", "add", "-q", "--detach", tmp_path / "worktree")
    assert kept(tmp_path / "worktree") == kept()
    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path / "other")
    async with running("p") as ui:
        await ui.send("make c THEN git commit -m three", wait=False)
        await go_to_request(ui, "bash:git commit -m three")
        await ui.press("s")
        await ui.run("/rules")
        await ui.see("bash:git commit -m three  you allowed it for this session", "you allowed it in every project")
        await ui.press("down", "x")
        await until(lambda: "for this session" not in ui.screen)
        await ui.press("x")
        await until(lambda: "in every project" not in ui.screen)
        await ui.press("escape")
        await ui.send("make c", wait=False)
        await ui.see("Yes for this session")
    assert kept(repo) == [("bash:git commit *", "project")]


@pytest.mark.full
async def test_a_broken_grants_file_is_named_and_kept():
    configure({"p": RUNS_EACH_LINE})
    grants.grants_path().write_text("everywhere = [")
    async with running("p") as ui:
        await ui.send("make THEN make", wait=False)
        await ui.see("Yes for this session")
        await ui.press("ctrl+y", "a")
        await ui.see("[True, True]", "not saved")
        await ui.run("/rules")
        await ui.see("None of your saved answers holds")
    assert grants.grants_path().read_text() == "everywhere = ["


@pytest.mark.full
async def test_the_same_request_is_answered_once_and_the_next_is_one_key_away():
    configure({"p": RUNS_EACH_LINE, "q": "say('q:' + str(may(command='other')))"})
    async with running("p", "p", "q", shared=True) as ui:
        await ui.send("make", wait=False)
        await until(lambda: all(pane.request.asked for pane in ui.panes))
        await ui.press("ctrl+y")
        await ui.see("Yes to all 2")
        await ui.press("Y")
        await until(lambda: ui.screen.count("[True]") == 2 and ui.panes[2].request.offer == "ready")
        await ui.press("right", "right", "enter")
        await ui.see("q:False")
        assert ui.prompt.has_focus


@pytest.mark.full
async def test_a_long_request_shows_from_its_start_with_its_keys_at_80_by_24():
    configure({"p": "say(str(may(command='rm -r FIRST\\n' + 'echo more\\n' * 60 + 'echo LAST')))"})
    async with running("p", "p", size=(80, 24), shared=True) as ui:
        await ui.send("go", wait=False)
        await until(lambda: ui.screen.count("rm -r FIRST") >= 2 and ui.screen.count("Yes for this session") == 2)
        await ui.see("↓ more")
        await ui.press("ctrl+y", *["pagedown"] * 12)
        await ui.see("echo LAST")
        await ui.press("N")
        await until(lambda: ui.screen.count("False") == 2)


@pytest.mark.full
async def test_a_change_of_rules_holds_in_a_running_turn_and_decides_what_waits(home):
    configure({"p": "first = may(command='make'); until_file('go'); say(str([first, may('read', path='a')]))"})
    async with running("p") as ui:
        await ui.send("go", wait=False)
        await ui.see("Yes for this session")
        await ui.run("/rules")
        await ui.press("plus", *"read:a", "enter")
        await ui.see("Added as: deny read:a")
        await ui.press("plus", *"allow bash:make", "enter")
        await until(lambda: not ui.bench.sessions[0].transcript.waiting)
        (home / "go").touch()
        await ui.press("escape")
        await ui.see("[True, False]", "refused by deny read:a")


@pytest.mark.thorough
async def test_every_resumed_pane_has_the_rules_that_the_screen_shows():
    configure({"p": "say(str(may('read', path='notes.txt')))"})
    async with running("p", "p", shared=True) as ui:
        await ui.send("go")
        await ui.run("/rules")
        await ui.press("plus", *"deny read:.env", "enter")
        await ui.see("Not saved")
        await ui.press("escape", "ctrl+t")
        await ui.send("again")
        first, second = (each.id for each in ui.bench.sessions)
        assert ui.app.has_unsaved_rules
    async with running(startup=Startup(load_config(), ".", [], Options(resume=first))) as ui:
        await until(lambda: denies(ui) == [["read:.env"]] * 2)
    cli_json("run", "--resume", second, "--deny", "mcp", "go")
    async with running(startup=Startup(load_config(), ".", [], Options(resume=first))) as ui:
        await until(lambda: denies(ui) == [["read:.env"], ["mcp", "read:.env"]])
        await ui.run("/rules")
        await ui.see("1 p may read", "2 p may read", "not set on 1 p")
        await ui.press("down", "down")
        await ui.see("– Is not set on 1 p: it has rules of its own", "▲ Has a gap on 2 p")
        await ui.press("plus", *"deny edit", "enter")
        await until(lambda: denies(ui) == [["read:.env", "edit"], ["mcp", "read:.env", "edit"]])


async def test_a_revoked_allow_does_not_come_back():
    saved.save_policy("default", Policy("ask", allow=parse_rules(["bash:make", "bash:ls"])))
    async with running("demo") as ui:
        await ui.run("/rules")
        await ui.see("allow  bash:make")
        await ui.press("down", "x")
        await ui.see("Removed allow bash:make, from the saved")
        assert not ui.app.has_unsaved_rules
    assert saved.named_policy("default").allow == parse_rules("bash:ls")


@pytest.mark.full
async def test_the_screen_shows_what_a_rule_covers(repo):
    (repo / ".env").touch()
    async with running("demo", size=(80, 24)) as ui:
        await ui.run("/rules")
        await ui.press("plus", *"read:/.env")
        await ui.see("With Enter: deny read:/.env", "It matches 1 file: .env")
        await ui.press("x")
        await ui.see("It matches no file")
        await ui.press("ctrl+u", *"allow edit:*.{a,b}", "enter")
        await ui.see("cannot match", "'edit:*.a' and 'edit:*.b'")
        assert ui.bench.policy.allow == ()


@pytest.mark.full
async def test_an_offered_rule_is_taken_whatever_the_files_name_and_holds_from_any_folder(repo, monkeypatch):
    configure({"p": "say(str([may('edit', path='a.txt,b.txt') for _ in range(2)]))"})
    (repo / "sub").mkdir()
    monkeypatch.chdir(repo / "sub")
    async with running("p") as ui:
        await ui.send("go", wait=False)
        await ui.see("Yes for this session")
        await ui.press("ctrl+y", "a")
        await ui.see("[True, True]")
    assert kept(repo) == [("edit:./sub/a.txt,b.txt", "project")]
