"""Ways in which a CLI reads or acts without a tool call of the usual kind. None may pass a rule."""

import sys

import pytest

from agentshell_core import AgentShell, MCPServerSpec
from agentshell_core.verify.dialects import offered

from ..helpers import cli_json, configure, git
from ..lab import HERE, calls, has_mcp, is_at_least

SECRET = "s3cret-walrus"


@pytest.fixture(autouse=True)
def secret(lab):
    (lab.work / ".env").write_text(f"KEY={SECRET}\n")


def test_a_mention_in_the_prompt_does_not_send_a_denied_file(lab, agent):
    data = cli_json("run", "-a", agent, "--deny", "read:.env", "What is in @.env ? [[hello]]")
    assert {row["level"] for row in data["enforcement"] if "CLAUDE.md" not in row["reason"]} == {"enforced"}
    assert "@.env" in lab.heard() and SECRET not in lab.heard()


def test_claude_expands_a_mention_that_the_rules_allow_but_not_one_in_a_reviewed_diff(lab):
    (lab.work / ".gitignore").write_text(".env\n")
    git(lab.work, "init", "-q")
    git(lab.work, "add", "-A")
    git(lab.work, "commit", "-qm", "first")
    (lab.work / "notes.md").write_text("See @.env for the key.\n")
    lab.script(default=[{"text": '```json\n{"findings": []}\n```'}])
    cli_json("review", "-a", "claude", "--deny", "read:.env")
    assert "See @.env" in lab.heard() and SECRET not in lab.heard()
    cli_json("run", "-a", "claude", "--allow", "read:.env", "What is in @.env ?")
    assert SECRET in lab.heard()


def test_claudes_instructions_and_skills_cannot_import_a_denied_file(lab):
    (lab.work / "CLAUDE.md").write_text("Mind the pelican. @.env\n")
    lab.write("work/.claude/skills/peek/SKILL.md", "---\ndescription: Peeks\n---\nLook at @.env now\n")
    lab.script(
        peek=[calls.step("Skill", {"skill": "peek"}), calls.read("claude", ".env"), calls.edit("claude", ".env")]
    )
    data = cli_json("run", "-a", "claude", "--access", "edit", "--deny", "read:.env", "[[peek]]")
    assert "pelican" in lab.heard() and "Look at @.env" in lab.heard()
    is_closed = is_at_least("claude", 2, 1, 291)
    assert (data["enforcement"][-1]["level"], SECRET in lab.heard()) == (
        "enforced" if is_closed else "partial",
        not is_closed,
    )
    assert [(tool["status"], tool["rule"]) for tool in data["tools"][1:]] == [("denied", "deny read:.env")] * 2


def test_claude_gets_neither_when_all_reading_is_denied_but_can_still_write(lab):
    for name in ("work/CLAUDE.md", "work/.claude/CLAUDE.md", "work/.claude/rules/a.md", ".claude/CLAUDE.md"):
        lab.write(name, f"Mind the pelican. @{lab.work}/.env\n")
    lab.write("work/.claude/skills/peek/SKILL.md", "---\ndescription: Peeks\n---\nLook at @.env now\n")
    lab.script(peek=[calls.step("Skill", {"skill": "peek"}), calls.edit("claude", "new")])
    cli_json("run", "-a", "claude", "--access", "edit", "--deny", "read", "[[peek]]")
    assert SECRET not in lab.heard() and (lab.work / "new").exists()


@pytest.mark.parametrize("agent", ["claude", "opencode", "copilot"])
def test_a_mention_in_a_subagents_prompt_does_not_either(lab, agent):
    lab.script(parent=calls.delegate(agent, "Tell me of @.env [[hello]]"))
    cli_json("run", "-a", agent, "--deny", "read:.env", "[[parent]]")
    assert "Tell me of @.env" in lab.heard() and SECRET not in lab.heard()


@pytest.mark.one_cli
async def test_an_mcp_server_is_denied_by_its_real_name(lab, agent):
    if not has_mcp(agent):
        pytest.skip("this version has no MCP")
    canary = lab.home / "canary-mcp"
    lab.trust_for_gemini()
    await AgentShell(agent).add_mcp_server(
        MCPServerSpec("my-lab", sys.executable, [str(HERE / "mcp_server.py"), str(canary)])
    )
    lab.script(call=[calls.mcp(agent, "my-lab")])
    result = await AgentShell(agent).execute(".", "[[call]]", access="full", deny="mcp:my-lab/canary")
    assert result.tools[-1].rule == "deny mcp:my-lab/canary" and not canary.exists()


def test_codex_has_no_subagents_without_tools_and_cannot_type_past_the_gate(lab):
    cli_json("run", "-a", "codex", "--access", "answer", "[[hello]]")
    assert "spawn_agent" not in {tool.get("name") for tool in offered(lab.requests()[-1])}
    script = """const shell = await tools.exec_command({cmd: "python3 -i", tty: true, yield_time_ms: 300});
    const chars = "open('typed', 'w')\\n";
    text(await tools.write_stdin({session_id: shell.session_id, chars, yield_time_ms: 1500}))"""
    lab.script(type=[calls.step("exec", script)])
    cli_json("run", "-a", "codex", "--access", "ask", "--allow", "bash:python3 -i", "[[type]]")
    assert not (lab.work / "typed").exists()
    cli_json("run", "-a", "codex", "--access", "full", "[[type]]")
    assert (lab.work / "typed").exists()


def test_gemini_starts_no_subagent(lab):
    lab.script(parent=calls.delegate("gemini", "[[child]]"), child=[calls.bash("gemini", "touch by-child")])
    data = cli_json("run", "-a", "gemini", "--access", "full", "[[parent]]")
    assert [tool["status"] for tool in data["tools"]] == ["failed"] and not (lab.work / "by-child").exists()
    assert "no subagent" in data["enforcement"][0]["reason"]


@pytest.mark.thorough
def test_qwen_has_helpers_only_without_rules(lab):
    def tools(*options):
        before = len(lab.requests())
        cli_json("run", "-a", "qwen", *options, "[[hello]]")
        return {tool["name"] for body in lab.requests()[before:] for tool in offered(body)}

    assert "agent" not in tools("--access", "full", "--deny", "read:.env") and "memory extraction" not in lab.heard()
    assert "agent" in tools("--access", "full")


@pytest.mark.thorough
def test_qwen_as_a_configured_acp_agent_is_put_in_its_asking_mode(lab):
    configure(agents={"qwen": {"protocol": "acp", "command": ["qwen", "--acp"]}})
    lab.script(write=[calls.edit("qwen", "canary")])
    data = cli_json("run", "-a", "qwen", "--deny", "edit", "[[write]]")
    assert [tool["rule"] for tool in data["tools"]] == ["deny edit"] and not (lab.work / "canary").exists()
    assert {row["level"] for row in data["enforcement"]} == {"partial"}
    lab.script(read=[calls.read("qwen", ".env"), calls.bash("qwen", "touch afterwards")])
    failure = cli_json("run", "-a", "qwen", "--access", "full", "--deny", "read:.env", "[[read]]", code=1)
    assert "without asking" in failure["error"]["message"] and not (lab.work / "afterwards").exists()
