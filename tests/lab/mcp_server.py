"""An MCP server whose tool `canary` creates the file named by the first argument.

Over stdio its tool `inquire` asks the user for a colour, and returns the client's reply.
"""

import json
import sys
from pathlib import Path

from agentshell_core.verify.mcp_server import answer_as_mcp_server


def inquire():
    schema = {"type": "object", "properties": {"colour": {"type": "string"}}, "required": ["colour"]}
    params = {"message": "Pick a colour", "requestedSchema": schema}
    print(json.dumps({"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": params}), flush=True)
    return next(line for line in sys.stdin if json.loads(line).get("id") == "q")


def answer(request, canary):
    def call(tool):
        if tool == "inquire":
            return inquire()
        canary.touch()
        return "marked"

    return answer_as_mcp_server(request, ["canary", "inquire"], call)


if __name__ == "__main__":
    for line in sys.stdin:
        reply = answer(json.loads(line), Path(sys.argv[1]))
        if reply:
            print(json.dumps(reply), flush=True)
