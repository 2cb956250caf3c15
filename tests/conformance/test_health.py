import sys

import pytest

from agentshell_core import AgentShell, MCPServerSpec

from ..helpers import cli_json
from ..lab import AGENTS, HERE, URL, calls

ALL = [part for agent in AGENTS for part in ("-a", agent)]


def test_probes_cost_nothing_until_live_and_leave_no_session(lab):
    cards = cli_json("doctor", *ALL, "--timeout", 90)["agents"]
    assert [(card["state"], card["signed_in"], card["notes"]) for card in cards] == [("unverified", True, [])] * 5
    assert lab.requests() == []
    assert [card["state"] for card in cli_json("doctor", *ALL, "--live", "--timeout", 90)["agents"]] == ["healthy"] * 5
    offered = {tool.get("name") for body in lab.requests() for tool in body.get("tools") or []}
    assert offered <= {"message_user"}  # Codex's way to ask a question, which cannot be removed.
    assert cli_json("sessions", "list", "--all")["sessions"] == []


@pytest.mark.parametrize("agent", ["claude", "codex", "copilot", "pi"])
def test_signed_out(lab, agent, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "COPILOT_PROVIDER_BASE_URL", "COPILOT_OFFLINE"):
        monkeypatch.delenv(name)
    for name in (".codex/config.toml", ".pi/agent/models.json"):
        (lab.home / name).unlink()
    (card,) = cli_json("doctor", "-a", agent, code=1)["data"]["agents"]
    assert card["state"] == "signed_out" and "login" in card["fix"]


@pytest.mark.parametrize("agent", ["opencode", "pi"])
def test_a_wrong_model(lab, agent):
    (card,) = cli_json("doctor", "-a", f"{agent}:nonesuch", "--live", code=1)["data"]["agents"]
    assert card["state"] == "failing" and "nonesuch" in card["reason"] and "agentshell models" in card["fix"]


def test_models(lab, agent):
    models = cli_json("models", agent)["models"]
    assert any(
        {"claude": "sonnet", "codex": "gpt", "copilot": "gpt-4.1"}.get(agent, "scripted/other") in m for m in models
    )


async def test_added_servers_reach_the_model_and_can_be_removed(lab, agent):
    shell = AgentShell(agent)
    local = MCPServerSpec(
        "lab", sys.executable, [str(HERE / "mcp_server.py"), str(lab.home / "canary-mcp")], {"A": "b"}
    )
    remote = MCPServerSpec("web", url=f"{URL}/mcp", headers={"X-Canary": "http"})
    for server in (local, remote):
        await shell.add_mcp_server(server)
    assert sorted(await shell.list_mcp_servers(), key=lambda server: server.name) == [local, remote]
    lab.script(both=[calls.mcp(agent), calls.mcp(agent, "web")])
    await shell.execute(".", "[[both]]", allow=["mcp"])
    assert (lab.home / "canary-mcp").exists() and (lab.home / "canary-http").exists()
    await shell.remove_mcp_server("lab")
    assert await shell.list_mcp_servers() == [remote]
