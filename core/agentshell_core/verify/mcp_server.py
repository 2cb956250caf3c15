"""An MCP server's answers, for tools that only show that they were called."""

from collections.abc import Callable, Iterable

from ..model.json_values import Json


def answer_as_mcp_server(request: Json, tools: Iterable[str], call: Callable[[str], str]) -> Json | None:
    """None for a notification. The tools take no arguments."""
    method, result = request.get("method"), Json()
    if "id" not in request:
        return None
    if method == "initialize":
        version, info = request["params"]["protocolVersion"], {"name": "scripted", "version": "1"}
        result = {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}
    elif method == "tools/list":
        schema = {"type": "object", "properties": {}}
        result = {"tools": [{"name": name, "description": "A tool.", "inputSchema": schema} for name in tools]}
    elif method == "tools/call":
        result = {"content": [{"type": "text", "text": call(request["params"]["name"])}]}
    elif method != "ping":
        return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "Method not found"}}
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}
