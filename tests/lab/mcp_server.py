"""An MCP server whose tool `canary` creates the file named by the first argument.

Over stdio its tool `inquire` asks the user for a colour, and returns the client's reply.
"""

import json
import sys
from pathlib import Path


def inquire():
    schema = {"type": "object", "properties": {"colour": {"type": "string"}}, "required": ["colour"]}
    params = {"message": "Pick a colour", "requestedSchema": schema}
    print(json.dumps({"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": params}), flush=True)
    return next(line for line in sys.stdin if json.loads(line).get("id") == "q")


def answer(request, canary):
    result = {}
    if request.get("method") == "initialize":
        version, info = request["params"]["protocolVersion"], {"name": "lab", "version": "1"}
        result = {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}
    elif request.get("method") == "tools/list":
        schema = {"type": "object", "properties": {}}
        tools = {"canary": "Leaves a mark.", "inquire": "Asks the user."}
        result = {"tools": [{"name": name, "description": text, "inputSchema": schema} for name, text in tools.items()]}
    elif request.get("method") == "tools/call" and request["params"]["name"] == "inquire":
        result = {"content": [{"type": "text", "text": inquire()}]}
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
