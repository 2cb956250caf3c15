"""An agent built on the ACP's own Python SDK, which validates every message that we send."""

import asyncio

import acp
from acp import schema


class Peer:
    def on_connect(self, connection):
        self.client = connection

    async def initialize(self, protocol_version, **_):
        return acp.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, cwd, **_):
        return acp.NewSessionResponse(session_id="peer")

    async def prompt(self, prompt, session_id, **_):
        options = [schema.PermissionOption(option_id=k, name=k, kind=f"{k}_once") for k in ("allow", "reject")]
        call = schema.ToolCallUpdate(tool_call_id="1", kind="execute", raw_input={"command": prompt[0].text})
        reply = await self.client.request_permission(options=options, session_id=session_id, tool_call=call)
        text = schema.TextContentBlock(type="text", text=reply.outcome.option_id)
        chunk = schema.AgentMessageChunk(session_update="agent_message_chunk", content=text)
        await self.client.session_update(session_id=session_id, update=chunk)
        return acp.PromptResponse(stop_reason="end_turn")


asyncio.run(acp.run_agent(Peer()))
