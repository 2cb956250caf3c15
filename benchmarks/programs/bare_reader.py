"""Baseline: starts an ACP agent, reads and parses its answer, and prints the seconds that this took."""

import json
import subprocess
import sys
import time

CALLS = [("initialize", {}), ("session/new", {}), ("session/prompt", {"sessionId": "s"})]
OPENING = "".join(
    json.dumps({"id": n, "method": name, "params": params}) + "\n" for n, (name, params) in enumerate(CALLS)
).encode()

if __name__ == "__main__":
    started = time.perf_counter()
    with subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as agent:
        agent.stdin.write(OPENING)
        agent.stdin.flush()
        next(message for message in map(json.loads, agent.stdout) if message.get("id") == 2)
        print(time.perf_counter() - started)
