"""An ACP agent that runs the Python in its first argument for each prompt, and so can misbehave to order."""

import json
import os
import select
import signal  # noqa: F401
import subprocess
import sys
import time
from pathlib import Path

out = sys.stdout.buffer
stop = "end_turn"


def raw(data):
    """Print these bytes as they are."""
    out.write(data)
    out.flush()


def line(**message):
    """Return a JSON-RPC message as a line."""
    return json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"


def update(kind, /, **fields):
    """Return the line for an update of the session."""
    return line(method="session/update", params={"sessionId": "p", "update": {"sessionUpdate": kind, **fields}})


def chunk(text):
    """Return the line that `say` would print."""
    return update("agent_message_chunk", content={"type": "text", "text": text})


def say(text):
    raw(chunk(text))


def think(text):
    raw(update("agent_thought_chunk", content={"type": "text", "text": text}))


def tool(name, **fields):
    """Report a call without asking first. By default it has completed."""
    raw(update("tool_call", toolCallId=name, **{"title": name, "kind": "other", "status": "completed"} | fields))


def request(method, **params):
    """Send agentshell a request, and return its response."""
    raw(line(id="r", method=method, params=params))
    return next(message for message in map(json.loads, sys.stdin.buffer) if message.get("id") == "r")


def may(kind="execute", then=lambda: None, **arguments):
    """Ask for a call, and run `then` as its work if it is allowed."""
    options = [{"optionId": each, "name": each, "kind": f"{each}_once"} for each in ("allow", "reject")]
    call = {"toolCallId": os.urandom(4).hex(), "kind": kind, "title": kind, "rawInput": arguments}
    outcome = request("session/request_permission", toolCall=call, options=options)["result"]["outcome"]
    if outcome.get("optionId") == "allow":
        then()
    raw(update("tool_call_update", toolCallId=call["toolCallId"], status="completed"))
    return outcome.get("optionId") == "allow"


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def until_cancelled():
    """Wait until the user stops the turn, and then end it as cancelled."""
    global stop
    next(message for message in map(json.loads, sys.stdin.buffer) if message.get("method") == "session/cancel")
    stop = "cancelled"


def run_until_cancelled(command):
    """Run a command until it ends or the user stops the turn. A stop leaves it running."""
    process = subprocess.Popen(command.split())
    while process.poll() is None:
        if select.select([sys.stdin], [], [], 0.01)[0]:
            return until_cancelled()
    return None


def until_file(name):
    """Wait until the test makes this file in its home."""
    while not Path(os.environ["HOME"], name).exists():
        time.sleep(0.01)


for message in map(json.loads, sys.stdin.buffer):
    result = {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}
    if message.get("method") == "initialize":
        exec(os.environ.get("PUPPET_AT_START", ""))
    elif message.get("method") == "session/new":
        result = {"sessionId": f"puppet-{os.urandom(6).hex()}"}
        raw(update("available_commands_update", availableCommands=[{"name": "greet", "description": "Says hi"}]))
    elif message.get("method") == "session/load":
        say("An old answer, replayed.")
    elif message.get("method") == "session/prompt":
        # The test's code can read `prompt`, and can set `stop` and `usage`.
        prompt = message["params"]["prompt"][0]["text"]
        stop = "end_turn"
        usage = None
        exec(sys.argv[1])
        result = {"stopReason": stop, "usage": usage}
    if "id" in message:
        raw(line(id=message["id"], result=result))
