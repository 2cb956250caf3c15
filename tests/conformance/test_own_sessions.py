"""The CLIs' own sessions, as people leave them: named, rewound, and continued in the CLI itself."""

import contextlib
import json
import os
import subprocess

import pytest

from ..helpers import cli, cli_json
from ..lab import calls, is_at_least
from .test_sessions import OWN_WAY, listed

RESUME = {
    "claude": ["claude", "--resume", "{}", "-p"],
    "codex": ["codex", "exec", "--skip-git-repo-check", "resume", "{}"],
    "opencode": ["opencode", "run", "--session", "{}"],
    "copilot": ["copilot", "--resume={}", "-p"],
    "pi": ["pi", "--session", "{}", "-p"],
    "gemini": ["gemini", "--skip-trust", "--resume", "{}", "-p"],
    "qwen": ["qwen", "--resume", "{}", "-p"],
}


def itself(lab, *argv):
    env = lab.env | {"PWD": str(lab.work)}
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, env=env, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def go_on(lab, agent, session_id, prompt):
    itself(lab, *(part.format(session_id) for part in RESUME[agent]), prompt)


@contextlib.contextmanager
def speaking_to(lab, *argv, by_length=False):
    """Gives a function that sends a message, and returns the reply that has its id."""
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=lab.env) as process:

        def receive():
            line = process.stdout.readline()
            return json.loads(process.stdout.read(int(line.split()[1]) + 2) if by_length else line)

        def exchange(**message):
            text = json.dumps({"jsonrpc": "2.0", "id": 77} | message)
            process.stdin.write((f"Content-Length: {len(text)}\r\n\r\n{text}" if by_length else f"{text}\n").encode())
            process.stdin.flush()
            reply = next(each for each in iter(receive, None) if each.get("id") == 77)
            assert "error" not in reply, reply
            return reply.get("result") or reply.get("data")

        try:
            yield exchange
        finally:
            process.stdin.close()


@contextlib.contextmanager
def codex_server(lab):
    with speaking_to(lab, "codex", "app-server") as exchange:
        client = {"clientInfo": {"name": "test", "version": "1"}, "capabilities": {"experimentalApi": True}}
        exchange(method="initialize", params=client)
        yield lambda method, **params: exchange(method=method, params=params)


@pytest.mark.parametrize("agent", ["claude", "codex", "opencode", "copilot", "pi"])
@pytest.mark.one_cli
def test_a_name_given_in_the_cli_is_the_title(lab, agent):
    naming = {"codex": [], "opencode": ["--title", "Mÿ: name"]}.get(agent, ["--name", "Mÿ: name"])
    program, *rest = OWN_WAY[agent]
    itself(lab, program, *(rest + naming if agent == "opencode" else naming + rest), "walrus [[hello]]")
    if agent == "codex":
        with codex_server(lab) as call:
            call("thread/name/set", threadId=listed()[0]["session_id"], name="Mÿ: name")
    assert [each["title"] for each in listed()] == ["Mÿ: name"]


@pytest.mark.one_cli
def test_turns_taken_later_in_the_cli_appear_in_our_session(lab, agent):
    first = cli_json("run", "-a", agent, "walrus [[hello]]")
    lab.script(later=[{"text": "Said in the CLI."}])
    go_on(lab, agent, first["session_id"], "pelican [[later]]")
    document = cli("export", first["id"]).stdout
    assert [document.count(text) for text in ("## Prompt", "Hello from", "Said in the CLI.")] == [2, 1, 1]
    assert [each["id"] for each in listed()] == [first["id"]]


def rewind_claude(lab, session_id):
    (path,) = lab.home.glob(f".claude/projects/*/{session_id}.jsonl")
    answer = next(line for line in map(json.loads, path.open()) if "Hello from" in json.dumps(line.get("message")))
    itself(lab, "claude", "--resume", session_id, "--resume-session-at", answer["uuid"], "-p", "otter")


def rewind_codex(lab, session_id):
    with codex_server(lab) as call:
        turns = call("thread/resume", threadId=session_id)["thread"]["turns"]
        call("thread/revert", threadId=session_id, beforeTurnId=turns[-1]["id"])
    go_on(lab, "codex", session_id, "otter")


def rewind_copilot(lab, session_id):
    events = map(json.loads, (lab.home / ".copilot/session-state" / session_id / "events.jsonl").open())
    last_prompt = [event["id"] for event in events if event["type"] == "user.message"][-1]
    with speaking_to(lab, "copilot", "--headless", "--stdio", by_length=True) as exchange:
        provider = {"baseUrl": lab.env["COPILOT_PROVIDER_BASE_URL"]}
        exchange(method="session.resume", params={"sessionId": session_id, "provider": provider, "model": "gpt-4.1"})
        exchange(method="session.history.truncate", params={"sessionId": session_id, "eventId": last_prompt})
        exchange(method="session.destroy", params={"sessionId": session_id})
    go_on(lab, "copilot", session_id, "otter")


def rewind_pi(lab, session_id):
    """As `/tree` does, which only an extension can do without the terminal interface."""
    command = """export default (pi) => pi.registerCommand("back", { handler: async (_, context) => {
      const prompts = context.sessionManager.getBranch().filter((entry) => entry.message?.role === "user");
      await context.navigateTree(prompts.at(-1).id);
    }});"""
    itself(lab, "pi", "-e", lab.write("back.js", command), "--session", session_id, "-p", "/back", "otter")


def rewind_opencode(lab, session_id):
    """As `/undo` does, which only a plugin can do without the terminal interface."""
    plugin = """export const Back = async ({ client }) => ({ "chat.message": async ({ sessionID: id }) => {
      const prompts = (await client.session.messages({ path: { id } })).data.filter((m) => m.info.role === "user");
      await client.session.revert({ path: { id }, body: { messageID: prompts.at(-1).info.id } });
      process.exit(0);
    }});"""
    path = lab.write(".config/opencode/plugin/back.js", plugin)
    go_on(lab, "opencode", session_id, "never sent")
    path.unlink()
    assert "pelican" not in cli("export", session_id).stdout
    go_on(lab, "opencode", session_id, "otter")


REWIND = {"claude": rewind_claude, "codex": rewind_codex, "copilot": rewind_copilot}
REWIND |= {"pi": rewind_pi, "opencode": rewind_opencode}


@pytest.mark.parametrize("agent", REWIND)
@pytest.mark.one_cli
def test_a_rewound_turn_is_no_part_of_the_conversation(lab, agent):
    itself(lab, *OWN_WAY[agent], "walrus [[hello]]")
    session_id = listed()[0]["session_id"]
    go_on(lab, agent, session_id, "pelican [[hello]]")
    REWIND[agent](lab, session_id)
    document = cli("export", session_id).stdout
    assert "walrus" in document and "otter" in document and "pelican" not in document
    assert len(listed()) == 1 and listed("--search", "pelican") == []


def test_a_codex_fork_has_the_history_that_it_came_from(lab):
    lab.script(look=[calls.bash("codex", "echo tool-said-this")])
    itself(lab, *OWN_WAY["codex"], "walrus [[look]]")
    with codex_server(lab) as call:
        fork = call("thread/fork", threadId=listed()[0]["session_id"])["thread"]["id"]
    go_on(lab, "codex", fork, "otter")
    document = cli("export", fork).stdout
    assert "walrus" in document and "echo tool-said-this" in document and "otter" in document


@pytest.mark.one_cli
def test_a_command_that_failed_in_the_cli_shows_as_failed(lab, agent):
    lab.script(fail=[calls.bash(agent, "ls no-such-file"), {"text": "It failed."}])
    itself(lab, *OWN_WAY[agent], "walrus [[fail]]")
    document = cli("export", listed()[0]["id"]).stdout
    assert "ls no-such-file (failed)" in document and "200 in, 40 out" in document


def test_a_claude_session_that_begins_with_a_slash_command_can_be_resumed(lab):
    lab.write(".claude/commands/greet.md", "Greet $ARGUMENTS [[hello]]")
    itself(lab, *OWN_WAY["claude"], "/greet the walrus")
    (session,) = listed()
    assert session["title"] == "/greet the walrus"
    assert cli_json("run", "--resume", session["id"], "otter [[hello]]")["session_id"] == session["session_id"]
    assert "Greet the walrus" in lab.heard(since=-1)


@pytest.mark.skipif(not is_at_least("codex", 0, 177), reason="this Codex may not compress its sessions")
def test_a_session_that_codex_has_compressed_can_be_read_and_resumed(lab):
    itself(lab, *OWN_WAY["codex"], "walrus [[hello]]")
    (plain,) = lab.home.glob(".codex/sessions/*/*/*/*.jsonl")
    long_ago = plain.stat().st_mtime - 40 * 86400
    os.utime(plain, (long_ago, long_ago))
    itself(lab, *OWN_WAY["codex"], "--enable", "local_thread_store_compression", "pelican [[hello]]")
    assert plain.with_suffix(".jsonl.zst").exists() and not plain.exists()
    (session,) = listed("--search", "walrus")
    assert cli_json("run", "--resume", session["id"], "otter [[hello]]")["session_id"] == session["session_id"]
    assert cli("export", session["id"]).stdout.count("Hello from") == 2
