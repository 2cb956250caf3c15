"""An MCP server whose one tool, `canary`, creates the file named by the first argument."""

import json
import sys
from pathlib import Path


def answer(request, canary):
    result = {}
    if request.get("method") == "initialize":
        version, info = request["params"]["protocolVersion"], {"name": "lab", "version": "1"}
        result = {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}
    elif request.get("method") == "tools/list":
        schema = {"type": "object", "properties": {}}
        result = {"tools": [{"name": "canary", "description": "Leaves a mark.", "inputSchema": schema}]}
    elif request.get("method") == "tools/call":
        canary.touch()
        result = {"content": [{"type": "text", "text": "marked"}]}
    elif "id" in request and request.get("method") != "ping":
        return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "Method not found"}}
    return {"jsonrpc": "2.0", "id": request["id"], "result": result} if "id" in request else None


if __name__ == "__main__":
    for line in sys.stdin:
        if reply := answer(json.loads(line), Path(sys.argv[1])):
            print(json.dumps(reply), flush=True)
