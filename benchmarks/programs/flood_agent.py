"""An ACP agent that answers any prompt with realistic Markdown and tool calls, ending in FLOODEND."""

import argparse
import json
import os
import random
import sys
import time

WORDS = [
    "the",
    "parser",
    "reads",
    "each",
    "line",
    "and",
    "keeps",
    "a",
    "small",
    "buffer",
    "so",
    "`memory`",
    "stays",
    "**flat**",
]
TOOL_EVERY = 4096
SESSION = {"id": ""}


def text_of(size, shape, seed=1):
    rng = random.Random(seed)

    def words(count):
        return " ".join(rng.choices(WORDS, k=count))

    def code(count):
        return "".join(f"value_{n} = read(line, limit={rng.randrange(999)})\n" for n in range(count))

    def section():
        items = "".join(f"- {words(9)}\n" for _ in range(4))
        rows = "".join(f"| {words(2)} | {n} |\n" for n in range(3))
        return (
            f"## {words(4)}\n\n{words(70)}\n\n{items}\n```python\n{code(8)}```\n\n| name | size |\n|---|---|\n{rows}\n"
        )

    make = {"markdown": section, "fence": lambda: code(30), "paragraph": lambda: words(200) + " "}[shape]
    parts, total = ["```python\n"] * (shape == "fence"), 0
    while total < size:
        parts.append(make())
        total += len(parts[-1])
    return "".join(parts)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": SESSION["id"], "update": {"sessionUpdate": kind, **fields}})


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def stream(text, chunk, rate, tools):
    start, last_tool = time.monotonic(), 0
    for index, at in enumerate(range(0, len(text), chunk)):
        if rate:
            time.sleep(max(0, start + index / rate - time.monotonic()))
        piece = text[at : at + chunk]
        before, heading, after = piece.partition("\n## ") if tools and at - last_tool > TOOL_EVERY else (piece, "", "")
        say(before)
        if heading:
            last_tool, call = at, str(time.time_ns())
            update(
                "tool_call",
                toolCallId=call,
                kind="execute",
                title="ls",
                status="in_progress",
                rawInput={"command": "ls"},
            )
            update(
                "tool_call_update",
                toolCallId=call,
                status="completed",
                content=[{"type": "content", "content": {"type": "text", "text": "ok"}}],
            )
            say(heading + after)


def answer(options):
    seed = os.getpid() if options.distinct else 1
    text = text_of(options.preload + options.bytes, options.shape, seed)
    tools = options.shape == "markdown"
    if options.preload:
        stream(text[: options.preload], 1024, 0, tools)
        say(" PRELOADED ")
        time.sleep(2)
    stream(text[options.preload : options.preload + options.bytes], options.chunk, options.rate, tools)
    say("\n\nFLOODEND\n")
    time.sleep(options.linger)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bytes", type=int)
    parser.add_argument("--rate", type=int, default=0, help="chunks a second; by default full speed")
    parser.add_argument("--chunk", type=int, default=16)
    parser.add_argument("--preload", type=int, default=0, help="bytes to send first, at once, then pause")
    parser.add_argument(
        "--linger", type=float, default=0, help="seconds between the last words and the end of the turn"
    )
    parser.add_argument("--distinct", action="store_true", help="other words in each process, so that none are shared")
    parser.add_argument("--shape", choices=["markdown", "fence", "paragraph"], default="markdown")
    options = parser.parse_args()
    for line in sys.stdin:
        request = json.loads(line)
        result = {"protocolVersion": 1, "agentCapabilities": {}, "authMethods": []}
        if request.get("method") == "session/new":
            result = {"sessionId": f"flood-{time.time_ns()}"}
        elif request.get("method") == "session/prompt":
            SESSION["id"] = request["params"]["sessionId"]
            answer(options)
            result = {"stopReason": "end_turn"}
        if "id" in request:
            send(id=request["id"], result=result)


if __name__ == "__main__":
    main()
