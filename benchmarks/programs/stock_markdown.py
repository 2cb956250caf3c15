"""Baseline: on Enter, streams an ACP agent's answer into Textual's own Markdown widget."""

import asyncio
import json
import sys

from bare_reader import OPENING
from textual.app import App
from textual.containers import VerticalScroll
from textual.widgets import Input, Markdown


class Stock(App):
    AUTO_FOCUS = "Input"

    def compose(self):
        yield VerticalScroll(Markdown())
        yield Input(placeholder="Ask for anything")

    def on_input_submitted(self):
        self.run_worker(self.answer())

    async def answer(self):
        self.query_one(VerticalScroll).anchor()
        stream = Markdown.get_stream(self.query_one(Markdown))
        pipe = asyncio.subprocess.PIPE
        agent = await asyncio.create_subprocess_exec(*sys.argv[1:], stdin=pipe, stdout=pipe)
        agent.stdin.write(OPENING)
        agent.stdin.close()
        async for line in agent.stdout:
            update = json.loads(line).get("params", {}).get("update", {})
            if update.get("sessionUpdate") == "agent_message_chunk":
                await stream.write(update["content"]["text"])
        await stream.stop()


Stock().run()
