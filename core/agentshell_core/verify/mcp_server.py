"""This module answers as an MCP server whose tools only show that they were called."""

from collections.abc import Callable, Iterable

from ..model.json_values import Json


def answer_as_mcp_server(request: Json, tools: Iterable[str], call: Callable[[str], str]) -> Json | None:
    """Return the reply to a request, or None for a notification. `call` gets a tool's name, and no arguments."""
    if "id" not in request:
        return None
    method = request.get("method")
    result: Json = {}
    if method == "initialize":
        version = request["params"]["protocolVersion"]
        info = {"name": "scripted", "version": "1"}
        result = {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}
    elif method == "tools/list":
        schema = {"type": "object", "properties": {}}
        result = {"tools": [{"name": name, "description": "A tool.", "inputSchema": schema} for name in tools]}
    elif method == "tools/call":
        result = {"content": [{"type": "text", "text": call(request["params"]["name"])}]}
    elif method != "ping":
        return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "Method not found"}}
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}
