import json
import shutil
import subprocess

import pytest

from ..helpers import cli, cli_json, files
from ..lab import calls

OWN_WAY = {
    "claude": ["claude", "--allowedTools=Bash", "-p"],
    "codex": ["codex", "exec", "--skip-git-repo-check"],
    "opencode": ["opencode", "run"],
    "copilot": ["copilot", "--allow-all-tools", "-p"],
    "pi": ["pi", "-p"],
    "gemini": ["gemini", "--skip-trust", "--yolo", "-p"],
    "qwen": ["qwen", "--yolo", "-p"],
}
WITH_FORK_AND_EPHEMERAL = ("claude", "codex", "opencode", "copilot", "pi")
STORES = [
    ".claude/projects",
    ".codex/sessions",
    ".local/share/opencode",
    ".copilot/session-state",
    ".pi/agent/sessions",
    ".gemini/tmp",
    ".qwen/projects",
]


def listed(*options):
    return cli_json("sessions", "list", *options)["sessions"]


@pytest.mark.parametrize("agent", WITH_FORK_AND_EPHEMERAL)
@pytest.mark.one_cli
def test_resume_and_fork(lab, agent):
    first = cli_json("run", "-a", agent, "walrus [[hello]]")
    before = len(lab.requests())
    fork = cli_json("run", "--resume", first["id"][:6], "--fork", "pelican [[hello]]")
    assert "walrus" in lab.heard(before)
    assert fork["id"] != first["id"] and fork["session_id"] != first["session_id"]
    before = len(lab.requests())
    again = cli_json("run", "--resume", first["session_id"], "[[hello]]", cwd=lab.home)
    assert "walrus" in lab.heard(before) and "pelican" not in lab.heard(before)
    assert "<transcript>" not in lab.heard()
    for later in (fork, again):
        assert [later[key] for key in ("input_tokens", "output_tokens", "cost")] == [100, 20, first["cost"]]
    assert again["workspace"]["cwd"] == str(lab.work)
    assert [each["id"] for each in listed()] == [first["id"], fork["id"]]


@pytest.mark.one_cli
def test_a_session_from_outside_is_listed_read_and_resumed(lab, agent):
    lab.script(look=[calls.bash(agent, "echo tool-said-this"), {"thinking": "Hm.", "text": "Seen it."}])
    env = lab.env | {"PWD": str(lab.work)}
    subprocess.run(
        [*OWN_WAY[agent], "walrus [[look]]"], stdin=subprocess.DEVNULL, capture_output=True, check=True, env=env
    )
    before = [{k: v for k, v in files(lab.home / store).items() if not k.endswith("-shm")} for store in STORES]
    (entry,) = listed("--search", "SEEN it")
    assert (entry["agent"], entry["cwd"]) == (agent, str(lab.work))
    models_title = ["Untitled"] if agent == "opencode" else []  # It takes that one if it arrives before the exit.
    assert entry["title"].strip('"') in ["walrus [[look]]", *models_title]
    assert listed("--search", "environment_context") == []
    document = cli("export", entry["session_id"]).stdout
    assert document.count("Seen it.") == 1 and "tool-said-this\n" in document and document.count("## Prompt") == 1
    assert [{k: v for k, v in files(lab.home / store).items() if not k.endswith("-shm")} for store in STORES] == before
    heard = len(lab.requests())
    data = cli_json("run", "--resume", entry["id"], "[[hello]]")
    assert "walrus" in lab.heard(heard)
    assert (data["session_id"], data["input_tokens"]) == (entry["session_id"], 100)
    assert [(each["id"], each["turns"]) for each in listed()] == [(entry["id"], 2)]


@pytest.mark.one_cli
def test_a_lost_session_is_never_started_afresh_in_silence(lab, agent):
    first = cli_json("run", "-a", agent, "walrus [[hello]]")
    for store in STORES:
        shutil.rmtree(lab.home / store, ignore_errors=True)
    before = len(lab.requests())
    failure = cli_json("run", "--resume", first["id"], "[[hello]]", code=1)
    assert failure["data"]["session_lost"] and "--from-transcript" in failure["error"]["message"]
    assert len(lab.requests()) == before
    cli_json("run", "--resume", first["id"], "--from-transcript", "[[hello]]")
    assert "walrus" in lab.heard(before)


@pytest.mark.parametrize("agent", WITH_FORK_AND_EPHEMERAL)
@pytest.mark.one_cli
def test_nobody_keeps_an_ephemeral_session(lab, agent):
    cli_json("run", "-a", agent, "--ephemeral", "walrus [[hello]]")
    assert listed("--all") == []
    assert not [name for store in STORES for name, data in files(lab.home / store).items() if b"walrus" in data]
    assert not [name for name, data in files(lab.home / ".copilot").items() if b"walrus" in data]


def test_hand_over(lab):
    first = cli_json("run", "-a", "claude", "walrus [[hello]]")
    before = len(lab.requests())
    cli_json("run", "--resume", first["id"], "-a", "pi", "[[hello]]")
    assert "walrus" in json.dumps(lab.requests()[before])
    assert listed()[0]["origin"] == f"Handed over from claude session {first['id']}"
