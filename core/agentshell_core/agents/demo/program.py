"""A scripted ACP agent. It has no model, but it really reads, edits and runs the sample's test, asking first.

It runs as a script and imports nothing of agentshell's, as any other agent. Outside the sample it echoes the prompt.
"""

import json
import os
import queue
import re
import subprocess
import sys
import threading
import uuid
from pathlib import Path
from typing import Any, NamedTuple

Json = dict[str, Any]
BUG = '    return "-".join(words)\n'
TEST_COMMAND = "python -m unittest"
CORRECTIONS = ("I have reviewed your changes", "The check failed on your work")


class Persona(NamedTuple):
    pace: float
    thought: str
    edits: list[tuple[str, str, str]]
    summary: str


PERSONAS = {
    "careful": Persona(
        0.02,
        "Splitting on punctuation leaves an empty word when the title ends in it. Dropping empty words is enough.",
        [
            ("slug.py", BUG, '    return "-".join(word for word in words if word)\n'),
            (
                "test_slug.py",
                "    def test_words(self):",
                '    def test_numbers(self):\n        self.assertEqual(slugify("Top 10!"), "top-10")\n\n'
                "    def test_words(self):",
            ),
        ],
        "## Cause\n\n`re.split` leaves an **empty word** after the final `!`, so the slug ended in a dash.\n\n"
        '## Fix\n\n```python\n"-".join(w for w in words if w)\n```\n\nI added a test. ',
    ),
    "hasty": Persona(
        0.012,
        "Probably the comma. I will take commas out.",
        [("slug.py", "title.lower())", 'title.lower().replace(",", ""))')],
        "I removed commas before splitting, which looked like the cause.\n\n",
    ),
    "thorough": Persona(
        0.028,
        "Finding the words is sturdier than splitting on what lies between. Leading punctuation needs a test too.",
        [
            ("slug.py", 're.split(r"[^a-z0-9]+"', 're.findall(r"[a-z]+"'),  # It forgets the digits.
            (
                "test_slug.py",
                "    def test_punctuation(self):",
                '    def test_leading(self):\n        self.assertEqual(slugify("...and more"), "and-more")\n\n'
                "    def test_punctuation(self):",
            ),
        ],
        "I now **find** the words instead of splitting, and added a test.\n\n"
        "| Title | Before | After |\n|---|---|---|\n"
        "| `Hi, you!` | `hi-you-` | `hi-you` |\n| `...and` | `-and` | `and` |\n\n",
    ),
}


class Cancelled(Exception):
    pass


class DemoAgent:
    def __init__(self) -> None:
        self.inbox: queue.Queue[Json | None] = queue.Queue()
        self.cancelled = threading.Event()
        self.session = ""
        self.model = "careful"

    def listen(self) -> None:
        for line in sys.stdin.buffer:
            message = json.loads(line)
            if message.get("method") == "session/cancel":
                self.cancelled.set()
            else:
                if message.get("method") == "session/prompt":
                    self.cancelled.clear()
                self.inbox.put(message)
        self.cancelled.set()
        self.inbox.put(None)

    def send(self, **message: object) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

    def update(self, kind: str, /, **fields: object) -> None:
        self.send(
            method="session/update", params={"sessionId": self.session, "update": {"sessionUpdate": kind, **fields}}
        )

    def speak(self, text: str, kind: str = "agent_message_chunk", pace: float | None = None) -> None:
        for word in re.findall(r"\s*\S+\s*", text):
            if self.cancelled.wait(PERSONAS[self.model].pace if pace is None else pace):
                raise Cancelled
            self.update(kind, content={"type": "text", "text": word})

    def may(self, kind: str, title: str, arguments: Json, content: list[Json]) -> str | None:
        """The id of a new tool call, if the client lets it run."""
        call = {"toolCallId": uuid.uuid4().hex, "kind": kind, "title": title, "rawInput": arguments, "content": content}
        self.update("tool_call", status="pending", **call)
        options = [{"optionId": each, "name": each, "kind": f"{each}_once"} for each in ("allow", "reject")]
        params = {"sessionId": self.session, "toolCall": call, "options": options}
        self.send(id=call["toolCallId"], method="session/request_permission", params=params)
        reply = self.inbox.get()
        if reply is None or self.cancelled.is_set():
            raise Cancelled
        if reply["result"]["outcome"].get("optionId") == "allow":
            return str(call["toolCallId"])
        self.update("tool_call_update", toolCallId=call["toolCallId"], status="failed")
        return None

    def done(self, call: str, output: str, succeeded: bool = True) -> None:
        self.update(
            "tool_call_update", toolCallId=call, status="completed" if succeeded else "failed", rawOutput=output
        )

    def edit(self, name: str, old: str, new: str) -> bool:
        before = Path(name).read_text()
        after = before.replace(old, new)
        call = self.may(
            "edit", name, {"path": name}, [{"type": "diff", "path": name, "oldText": before, "newText": after}]
        )
        if call:
            Path(name).write_text(after)
            self.done(call, "")
        return bool(call)

    def test(self) -> str:
        call = self.may("execute", TEST_COMMAND, {"command": TEST_COMMAND}, [])
        if not call:
            return "I was not allowed to run the tests."
        run = subprocess.run([sys.executable, "-B", "-m", "unittest"], capture_output=True, text=True)
        self.done(call, run.stderr, run.returncode == 0)
        return "The tests **still fail**." if run.returncode else "The tests pass."

    def plan(self, finished: int) -> None:
        steps = enumerate(("Read the code", "Fix it", "Run the tests"))
        states = {-1: "completed", 0: "in_progress", 1: "pending"}
        entries = [
            {"content": s, "priority": "medium", "status": states[(n > finished) - (n < finished)]} for n, s in steps
        ]
        self.update("plan", entries=entries)

    def fix(self) -> None:
        persona = PERSONAS[self.model]
        self.plan(0)
        if not (call := self.may("read", "slug.py", {"path": "slug.py"}, [])):
            return self.speak("I was not allowed to read `slug.py`.")
        self.done(call, Path("slug.py").read_text())
        self.speak(persona.thought, "agent_thought_chunk")
        self.plan(1)
        if not all(self.edit(*edit) for edit in persona.edits):
            return self.speak("I was not allowed to edit, so I stopped.")
        self.plan(2)
        outcome = self.test()
        self.plan(3)
        return self.speak(persona.summary + outcome)

    def correct(self) -> None:
        """The hasty agent does what it is told about its first try, whatever the words."""
        (_, old, new), right = PERSONAS["hasty"].edits[0], (BUG, '    return "-".join(words).strip("-")\n')
        self.speak("The comma was never the cause. I will put that back, and trim the ends.", "agent_thought_chunk")
        if not (self.edit("slug.py", new, old) and self.edit("slug.py", *right)):
            return self.speak("I was not allowed to edit, so I stopped.")
        return self.speak("You are right. I now **trim the dashes** at both ends.\n\n" + self.test())

    def answer(self, prompt: str) -> None:
        source = Path("slug.py").read_text() if Path("slug.py").is_file() and Path("test_slug.py").is_file() else ""
        if prompt.startswith("Review this diff"):
            self.speak("I am a scripted demo agent and cannot review, so I give no findings either way.")
        elif BUG in source and "Do not change anything yet" in prompt:
            persona = PERSONAS[self.model]
            steps = [f"Change `{path}`." for path, _, _ in persona.edits] + ["Run the tests."]
            self.speak(f"{persona.thought}\n\n" + "\n".join(f"{n}. {step}" for n, step in enumerate(steps, 1)))
        elif BUG in source and 're.split(r"[^a-z0-9]+", title.lower())' in source:
            self.fix()
        elif PERSONAS["hasty"].edits[0][2] in source and any(words in prompt for words in CORRECTIONS):
            self.correct()
        else:
            self.speak("I am a scripted demo agent, with no model behind me. You said:\n\n", pace=0.002)
            self.update("agent_message_chunk", content={"type": "text", "text": prompt})

    def handle(self, method: str, params: Json) -> Json:
        if method == "initialize":
            able = {"sessionCapabilities": {"resume": {}, "fork": {}}, "promptCapabilities": {"image": True}}
            return {"protocolVersion": 1, "agentCapabilities": able}
        if method == "session/prompt":
            try:
                self.answer("".join(part.get("text", "") for part in params["prompt"]))
            except Cancelled:
                return {"stopReason": "cancelled"}
            return {"stopReason": "end_turn"}
        if method == "session/new":
            self.update("available_commands_update", availableCommands=[])
        if method == "session/set_config_option":
            if params["value"] not in PERSONAS:
                raise LookupError("no such model")
            self.model = params["value"]
        elif method in ("session/new", "session/fork", "session/resume"):
            if not params.get("sessionId", "demo-").startswith("demo-"):
                raise LookupError("Session not found")
            os.chdir(params["cwd"])
            self.session = params["sessionId"] if method == "session/resume" else f"demo-{uuid.uuid4().hex[:12]}"
        else:
            raise LookupError(f"unknown method {method}")
        choices = [{"value": name, "name": name} for name in PERSONAS]
        option = {"id": "model", "name": "Model", "category": "model", "type": "select", "options": choices}
        return {"sessionId": self.session, "configOptions": [option | {"currentValue": self.model}]}

    def serve(self) -> None:
        threading.Thread(target=self.listen, daemon=True).start()
        while (message := self.inbox.get()) is not None:
            try:
                self.send(id=message["id"], result=self.handle(message["method"], message.get("params", {})))
            except LookupError as error:
                self.send(id=message.get("id"), error={"code": -32602, "message": str(error)})


if __name__ == "__main__":
    DemoAgent().serve()
