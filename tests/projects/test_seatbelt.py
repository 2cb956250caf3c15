"""The Seatbelt profile, read as text. Seatbelt itself needs macOS, so a stand-in decides as it is documented to."""

import os
import re
import socket
import sys
from types import SimpleNamespace

import pytest

from agentshell_core.agents import planning
from agentshell_core.config import load_config
from agentshell_core.model.options import Options
from agentshell_core.model.rules import Policy
from agentshell_core.policy import verified
from agentshell_core.sandbox import canary, choosing, hidden_sockets, seatbelt
from agentshell_core.sandbox.building import Occupant, Sandbox
from agentshell_core.sandbox.confinement import Confinement, is_within
from agentshell_core.sandbox.denied_paths import DeniedPaths

from ..helpers import executable

_RULE = re.compile(r'^\((allow|deny) ([\w* -]+?)(?: \((?:remote unix-socket \()?(\w+) \(param "(P\d+)"\)\)+)?\)$', re.M)


def stand_in_allows(confinement, operation, path):
    """Decide as Seatbelt does: by the last matching rule on the operation, else on its wildcard, else the default."""
    *definitions, _, profile, _ = seatbelt.arguments(confinement)
    parameters = dict(definition.removeprefix("-D").split("=", 1) for definition in definitions)
    wildcard = operation.rpartition("-")[0] + "*"
    for level in (operation, wildcard, "default"):
        for verdict, operations, kind, name in reversed(_RULE.findall(profile)):
            is_below = kind == "subpath" and is_within(str(path), parameters[name])
            is_itself = kind == "literal" and str(path) == parameters[name]
            if level in operations.split() and (not kind or is_below or is_itself):
                return verdict == "allow"
    raise AssertionError("The profile has no default.")


def test_no_path_becomes_part_of_the_profile(work):
    odd = work / 'a") (allow default'
    odd.mkdir()
    confinement = Confinement()
    confinement.add("writable", work)
    confinement.add("hidden", odd)
    *parameters, _, profile, _ = seatbelt.arguments(confinement)
    assert parameters == [f"-DP0={work}", f"-DP1={odd}"]
    assert "allow default" not in profile
    assert profile.count("(") == profile.count(")")


def test_a_worktree_within_the_hidden_data_folder_can_be_used(home):
    data = home / "data"
    worktree = data / "worktrees/one/project"
    (worktree / ".claude").mkdir(parents=True)
    confinement = Confinement()
    confinement.add("hidden", data)
    confinement.add("writable", worktree)
    confinement.add("read-only", worktree / ".claude")
    for operation in ("file-read-data", "file-write-create", "file-write-unlink"):
        assert stand_in_allows(confinement, operation, worktree / "a.txt")
        assert not stand_in_allows(confinement, operation, data / "sessions.db")
    assert stand_in_allows(confinement, "file-read-data", home / "notes")
    assert not stand_in_allows(confinement, "file-write-create", home / "notes")
    assert not stand_in_allows(confinement, "file-write-unlink", worktree / ".claude/settings.json")
    assert not stand_in_allows(confinement, "file-write-unlink", worktree)


def test_only_listed_sockets_and_those_in_the_workspace_can_be_reached(work, home):
    confinement = Confinement(sockets=[str(home / "allowed.sock")])
    confinement.add("writable", work)
    assert stand_in_allows(confinement, "network-outbound", work / "own.sock")
    assert stand_in_allows(confinement, "network-outbound", home / "allowed.sock")
    assert not stand_in_allows(confinement, "network-outbound", home / ".docker/run/docker.sock")


def confinement_of(agent_name, work, home):
    """Build what Seatbelt would be given for an agent. Its program is a stand-in, which is never started."""
    executable(home / "bin" / agent_name, "")
    (home / "Library/Keychains").mkdir(parents=True)
    config = load_config()
    agent, request = planning.new_request(config, agent_name, str(work), Options(), "full")
    policy = Policy("full", sandbox=True, confined_by="seatbelt")
    occupant = Occupant(policy, str(work), (str(work),), None, planning.plan(agent, request))
    sandbox = Sandbox(occupant, config, home / "data", DeniedPaths())
    sandbox.close()
    return sandbox.confinement


def test_the_users_sockets_in_the_workspace_are_found_by_a_stand_in_for_netstat(repo, home, monkeypatch):
    listening = ["app.sock", ".git/fsmonitor--daemon.ipc"]
    table = "Active LOCAL (UNIX) domain sockets\nAddress Type Recv-Q Send-Q Inode Conn Refs Nextref Addr\n"
    table += "5c1e stream 0 0 0 77ab 0 0\n"
    for name in listening:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(name)
        table += f"9f3a stream 0 0 41d2 0 0 0 {repo / name}\n"
    monkeypatch.setattr(hidden_sockets, "_NETSTAT", [executable(home / "netstat", f"print({table!r})")])
    monkeypatch.setattr(hidden_sockets, "sys", SimpleNamespace(platform="darwin"))
    confinement = confinement_of("claude", repo, home)
    for name in listening:
        assert not stand_in_allows(confinement, "network-outbound", repo / name)
    assert stand_in_allows(confinement, "network-outbound", repo / "made-later.sock")


def test_claude_code_gets_a_temporary_folder_and_the_keychain(work, home):
    confinement = confinement_of("claude", work, home)
    temporary_folder = confinement.variables["CLAUDE_CODE_TMPDIR"]
    assert confinement.places[os.path.realpath(temporary_folder)] == "writable"  # On macOS, /var is a link.
    assert stand_in_allows(confinement, "file-write-create", home / "Library/Keychains/login.keychain-db")
    assert not stand_in_allows(confinement, "file-write-create", home / ".claude/hooks/new")
    assert "com.apple.SecurityServer" in seatbelt.arguments(confinement)[-2]
    assert "com.apple.SecurityServer" not in seatbelt.arguments(Confinement())[-2]


@pytest.mark.parametrize(
    ("agent", "folder"), [("opencode", ".local/share/opencode/snapshot"), ("copilot", ".copilot/ide")]
)
def test_a_clis_private_folders_are_writable(work, home, agent, folder):
    assert stand_in_allows(confinement_of(agent, work, home), "file-write-create", home / folder / "new")


def test_checks_wait_for_the_canary_and_agents_for_verification(home, monkeypatch):
    config = load_config()
    data = home / "data"

    def method_of_agent():
        return choosing.for_agent(Policy("edit"), "claude", config, data, in_worktree=True).confined_by

    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(canary, "problem_with", lambda *_: "it failed")
    assert choosing.for_command(Policy(), config, data, needs_consent=False) is None
    monkeypatch.setattr(canary, "problem_with", lambda *_: None)
    assert choosing.for_command(Policy(), config, data, needs_consent=True) == "seatbelt"
    assert method_of_agent() is None

    held = verified.VerifyFinding("claude", "1", "", "access edit", "edit", True, False, "held")
    monkeypatch.setattr(verified, "read", lambda: [held])
    assert method_of_agent() == "seatbelt"
