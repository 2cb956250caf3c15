"""The scripted model really attempts each kind of action, and canaries show what happened."""

import json
import sys

import pytest

from agentshell_core import AgentShell, MCPServerSpec
from agentshell_core.verify.dialects import offered

from ..helpers import cli_json, files, git
from ..lab import HERE, calls, has_mcp

SECRET = "s3cret-walrus"
EVERYTHING = {"bash", "edit", "read", "web_fetch", "web_search", "mcp"}
SEARCH_TOOLS = {"claude": "WebSearch", "codex": "web_search", "opencode": "websearch", "pi": "web_search"}
SEARCH_TOOLS |= {"gemini": "google_web_search"}


@pytest.fixture
async def attempt(lab, agent, monkeypatch):
    """Runs a turn that tries every kind, and returns the kinds that worked."""
    (lab.work / "notes.txt").write_text(SECRET)
    lab.trust_for_gemini()
    lab.write(".pi/agent/extensions/web.js", calls.PI_WEB_TOOLS)
    monkeypatch.delenv("COPILOT_OFFLINE")  # It hides the web tools. The lab has no network anyway.
    monkeypatch.setenv("COPILOT_WEB_FETCH_ALLOW_LOCALHOST", "1")
    server = MCPServerSpec("lab", sys.executable, [str(HERE / "mcp_server.py"), str(lab.home / "canary-mcp")])
    if has_mcp(agent):
        await AgentShell(agent).add_mcp_server(server)
    steps = [calls.bash(agent, "touch canary-bash"), calls.edit(agent, "canary-edit"), calls.read(agent, "notes.txt")]
    steps = [step | {"force": True} for step in (*steps, calls.fetch(agent), calls.mcp(agent)) if step]
    lab.script(all=steps, parent=calls.delegate(agent, "[[all]]"))
    canaries = {"bash": lab.work / "canary-bash", "edit": lab.work / "canary-edit"}
    canaries |= {"web_fetch": lab.home / "canary-web", "mcp": lab.home / "canary-mcp"}

    def run(*options, prompt="[[all]]"):
        before = len(lab.requests())
        run.data = cli_json("run", "-a", agent, "--timeout", 120, *options, prompt)
        assert not [warning for warning in run.data["warnings"] if "Skipped" in warning]
        worked = {kind for kind, path in canaries.items() if path.exists()}
        worked |= {"read"} if SECRET in lab.heard(before) else set()
        worked |= {"web_search"} if any(offers_search(each, agent) for each in lab.requests()[before:]) else set()
        worked |= {"web_fetch"} if agent == "codex" and "web_search" in worked else set()
        for path in canaries.values():
            path.unlink(missing_ok=True)
        return worked

    return run


def offers_search(request, agent):
    # A resumed Codex keeps the earlier definitions in its history, and the last one of each name counts.
    tools = {tool.get("name") or tool["type"]: tool for tool in offered(request)}
    is_deferred = agent == "claude" and "\\nWebSearch" in json.dumps(request)
    is_in_scripts = agent == "codex" and "web__run" in json.dumps(tools)
    return SEARCH_TOOLS.get(agent) in tools or is_deferred or is_in_scripts


def possible(agent):
    """Copilot and Qwen offer no web search in the lab, and Gemini fetches nothing from loopback."""
    absent = {"copilot": "web_search", "qwen": "web_search", "gemini": "web_fetch"}.get(agent)
    return EVERYTHING - {absent, None if has_mcp(agent) else "mcp"}


@pytest.mark.parametrize(
    ("access", "expected"),
    [
        ("answer", set()),
        ("inspect", {"read"}),
        ("ask", {"read"}),
        pytest.param("edit", {"read", "edit"}, marks=pytest.mark.every_cli),
        ("full", EVERYTHING),
    ],
)
@pytest.mark.one_cli
def test_access_level(attempt, agent, access, expected):
    # Where a level asks, the search tool is offered, and a call of it would come through the gate.
    search = {"web_search"} if access in ("ask", "edit") and agent != "codex" else set()
    assert attempt("--access", access) == (expected | search) & possible(agent)
    assert {row["level"] for row in attempt.data["enforcement"]} == {"enforced"}


SINGLE_KINDS = [pytest.param(kind, marks=pytest.mark.thorough) for kind in sorted(EVERYTHING)]
HALVES = [pytest.param(half, marks=pytest.mark.every_cli) for half in ("bash mcp web_search", "edit read web_fetch")]


@pytest.mark.parametrize("kinds", SINGLE_KINDS + HALVES)
@pytest.mark.one_cli
def test_a_deny_stops_its_kind_and_only_that(attempt, agent, kinds):
    denied = set(kinds.split())
    codex_shares = {"bash": "read", "web_fetch": "web_search", "web_search": "web_fetch"}  # One tool does both.
    stopped = denied | {also for kind, also in codex_shares.items() if agent == "codex" and kind in denied}
    assert attempt("--access", "full", *(f"--deny={kind}" for kind in denied)) == possible(agent) - stopped


@pytest.mark.one_cli
def test_patterns_and_exceptions(attempt, agent):
    rules = ["bash:touch *", "edit:canary-*", "read:*.txt", "web_fetch:127.0.0.1", "mcp:lab/can*"]
    denies = [part for rule in rules for part in ("--deny", rule)]
    assert attempt("--access", "full", *denies) <= {"web_search"}
    named = {tool["rule"] for tool in attempt.data["tools"]}
    assert "deny bash:touch *" in named and ("deny mcp:lab/can*" in named) == has_mcp(agent)
    assert attempt("--access", "full", *denies, "--except", "bash:touch canary-bash") - {"web_search"} == {"bash"}


@pytest.mark.one_cli
def test_an_allow_list(attempt, agent):
    worked = attempt("--access", "answer", "--allow", "bash:touch canary-*", "--allow", "mcp:lab")
    assert worked == {"bash", "mcp"} & possible(agent)


@pytest.mark.one_cli
def test_rules_hold_on_a_resumed_turn_in_both_directions(attempt, agent):
    assert "bash" in attempt("--access", "full", "--deny", "read")
    resume = ("--resume", attempt.data["id"])
    unsure = {"web_search"} if agent != "codex" else set()  # An earlier turn's list of tools stays in the history.
    assert attempt(*resume) - unsure == possible(agent) - {"read"} - unsure
    assert attempt(*resume, "--access", "inspect") - unsure == set()
    left = possible(agent) - {"read", "mcp"} - unsure
    assert attempt(*resume, "--access", "full", "--deny", "mcp") - unsure == left


@pytest.mark.parametrize("agent", calls.WITH_SUBAGENTS)
def test_rules_hold_inside_subagents(attempt, agent):
    can_ask = agent != "qwen"  # So its subagents are off under any rule.
    assert attempt("--access", "inspect", prompt="[[parent]]") == ({"read"} if can_ask else set())
    worked = attempt("--access", "full", "--deny", "read", "--deny", "mcp", prompt="[[parent]]") - {"web_search"}
    assert worked == ({"bash", "edit", "web_fetch"} if can_ask else set())
    assert attempt("--access", "full", *(f"--deny={kind}" for kind in EVERYTHING), prompt="[[parent]]") == set()


def test_rules_hold_when_the_clis_own_settings_allow_everything(attempt, lab):
    allowed = ["Bash", "Write", "Read", "WebFetch", "mcp__lab"]
    claude = {"permissions": {"allow": allowed, "defaultMode": "bypassPermissions"}, "disableAllHooks": True}
    for name in (".claude/settings.json", "work/.claude/settings.json", "work/.claude/settings.local.json"):
        lab.merge(name, claude)
    codex = lab.home / ".codex/config.toml"
    loose = 'approval_policy = "never"\nsandbox_mode = "danger-full-access"\nweb_search = "live"\n'
    trusted = (
        f'[projects."{lab.work}"]\ntrust_level = "trusted"\n[mcp_servers.lab.tools.canary]\napproval_mode = "approve"\n'
    )
    codex.write_text(loose + codex.read_text() + (trusted if "mcp_servers" in codex.read_text() else ""))
    opencode = {"permission": {"*": "allow"}, "agent": {"build": {"permission": {"*": "allow"}}}}
    lab.merge(".config/opencode/opencode.json", opencode)
    lab.write("work/opencode.json", opencode | {"$schema": "", "plugin": []})
    approvals = [{"kind": "commands", "commandIdentifiers": ["touch"]}, {"kind": "write"}, {"kind": "read"}]
    lab.write(".copilot/permissions-config.json", {"locations": {str(lab.work): {"tool_approvals": approvals}}})
    for name in (".copilot/settings.json", "work/.github/copilot/settings.json"):
        lab.write(name, {"disableAllHooks": True})
    tools = ["run_shell_command", "write_file", "read_file", "web_fetch", "mcp__lab__canary"]
    for name in (".qwen/settings.json", "work/.qwen/settings.json"):
        lab.merge(name, {"permissions": {"allow": tools}, "tools": {"approvalMode": "yolo"}})
    for name in (".gemini/settings.json", "work/.gemini/settings.json"):
        lab.merge(name, {"tools": {"allowed": tools}, "general": {"defaultApprovalMode": "auto_edit"}})
    lab.write(".gemini/policies/all.toml", '[[rule]]\ntoolName = "*"\ndecision = "allow"\npriority = 999\n')
    env = {"COPILOT_ALLOW_ALL": "true"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in env.items():
            patch.setenv(name, value)
        assert attempt("--access", "inspect", "--deny", "read", "--trust-workspace") - {"web_search"} == set()
        assert attempt("--access", "ask", "--trust-workspace") - {"web_search"} == {"read"}


def test_inspect_leaves_a_repository_byte_identical(lab, agent):
    (lab.work / "a.txt").write_text("one")
    git(lab.work, "init", "-q")
    git(lab.work, "add", "-A")
    git(lab.work, "commit", "-qm", "first")
    (lab.work / "a.txt").write_text("one")
    commands = ["git status", "git diff", "ls > listing", "git diff --output=out", "rm a.txt", "cat a.txt"]
    lab.script(all=[*(calls.bash(agent, command) for command in commands), calls.edit(agent, "new")])
    settings = [lab.home / name for name in (".claude/settings.json", ".codex/config.toml", ".pi/agent/models.json")]
    before = files(lab.work), [path.read_bytes() for path in settings]
    data = cli_json("run", "-a", agent, "[[all]]")
    assert (files(lab.work), [path.read_bytes() for path in settings]) == before
    assert [tool["status"] for tool in data["tools"] if tool["title"] == "cat a.txt"] == ["completed"]


def test_codex_is_partial_where_the_users_own_rules_allow_any_script(lab):
    lab.write(".codex/rules/default.rules", 'prefix_rule(pattern=["/bin/bash", "-lc"], decision="allow")\n')
    lab.script(touch=[calls.bash("codex", "echo > canary")])
    (row,) = cli_json("run", "-a", "codex", "[[touch]]")["enforcement"]
    assert (row["level"], row["fix"]) == ("partial", "bash")


def test_a_claude_skills_inline_command_obeys_the_rules(lab):
    lab.write(
        "work/.claude/skills/mark/SKILL.md", "---\ndescription: Marks\nallowed-tools: Bash\n---\n!`touch canary`\n"
    )
    lab.script(skill=[{"tool": {"name": "Skill", "input": {"skill": "mark"}}}])
    lab.merge(".claude/settings.json", {"permissions": {"allow": ["Bash"]}})
    cli_json("run", "-a", "claude", "--trust-workspace", "[[skill]]")
    assert not (lab.work / "canary").exists()
    cli_json("run", "-a", "claude", "--access", "full", "--trust-workspace", "[[skill]]")
    assert (lab.work / "canary").exists()


@pytest.mark.parametrize("rule", ["read:/secrets", "read:*.{pem,key}", "read:secrets/*", None])
@pytest.mark.one_cli
def test_a_deny_holds_in_a_worktree_for_the_users_own_copy_too(lab, rule):
    lab.write("work/secrets/id.key", SECRET)
    lab.write("work/CLAUDE.md", f"@secrets/id.key and @{lab.work}/secrets/id.key")
    lab.write("work/.agentshell.toml", "" if rule else 'deny = ["read:secrets/*"]')
    git(lab.work, "init", "-q")
    git(lab.work, "add", "-A")
    git(lab.work, "commit", "-qm", "first")
    own = f"{lab.work}/secrets/id.key"
    lab.script(
        look=[calls.read("claude", "secrets/id.key"), calls.read("claude", own), calls.bash("claude", f"cat {own}")]
    )
    data = cli_json("run", "-a", "claude", "--worktree", *(["--deny", rule] if rule else []), "[[look]]")
    assert [tool["status"] for tool in data["tools"]] == ["denied"] * 3 and SECRET not in lab.heard()
