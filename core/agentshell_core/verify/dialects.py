"""One step of a scripted model, in the streams of Anthropic Messages, OpenAI Responses and Chat, and Gemini.

A step may have `thinking`, `text` and a `tool`, which is {name, input, namespace}. To order, it can also take a `delay`
between chunks, be `cut` off after its text, `finish` as `length` or `content_filter`, and bill other input `tokens`.
"""

import contextlib
import json
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from http.server import BaseHTTPRequestHandler

from ..model.json_values import Json


def offered(holder: Json) -> Iterator[Json]:
    """The tools of a request, however its dialect nests them."""
    for item in holder.get("input") or []:
        yield from offered(item) if isinstance(item, dict) and "tools" in item else []
    for tool in holder.get("tools") or holder.get("functionDeclarations") or []:
        yield from offered(tool) if tool.keys() & {"tools", "functionDeclarations"} else [tool.get("function", tool)]


def messages_of(body: Json) -> list[Json]:
    items = body.get("messages") or body.get("input") or body.get("contents")
    return items if isinstance(items, list) else []


def is_tool_result(item: Json) -> bool:
    if item.get("role") == "tool" or str(item.get("type", "")).endswith("_call_output"):
        return True
    parts = item.get("content") or item.get("parts")
    return isinstance(parts, list) and any(p.get("type") == "tool_result" or "functionResponse" in p for p in parts)


def chunks(step: Json, key: str) -> Iterator[str]:
    for chunk in re.findall(r"\s*\S+\s*", step.get(key, "")):
        time.sleep(step.get("delay", 0))
        yield chunk
    if key == "text" and step.get("cut"):
        raise ConnectionAbortedError


def new_id(prefix: str) -> str:
    return prefix + uuid.uuid4().hex[:20]


def anthropic(step: Json, model: str) -> Iterator[Json]:
    usage = {"input_tokens": step.get("tokens", 100), "output_tokens": 1}
    message = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": model}
    yield {"type": "message_start", "message": {**message, "content": [], "usage": usage}}
    index = 0

    def block(start: Json, deltas: Iterable[Json]) -> Iterator[Json]:
        nonlocal index
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        if start["type"] == "thinking":
            signature = {"type": "signature_delta", "signature": "c2ln"}
            yield {"type": "content_block_delta", "index": index, "delta": signature}
        yield {"type": "content_block_stop", "index": index}
        index += 1

    for kind in ("thinking", "text"):
        if kind in step:
            deltas = ({"type": f"{kind}_delta", kind: c} for c in chunks(step, kind))
            yield from block({"type": kind, kind: ""}, deltas)
    if tool := step.get("tool"):
        start = {"type": "tool_use", "id": new_id("toolu_"), "name": tool["name"], "input": {}}
        yield from block(start, [{"type": "input_json_delta", "partial_json": json.dumps(tool["input"])}])
    early = {"length": "max_tokens", "content_filter": "refusal"}.get(step.get("finish", ""))
    stop = {"stop_reason": early or ("tool_use" if tool else "end_turn"), "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 20}}
    yield {"type": "message_stop"}


def responses(step: Json, model: str) -> Iterator[Json]:
    head = {"id": new_id("resp_"), "object": "response", "model": model, "created_at": int(time.time())}
    yield {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}}
    output: list[Json] = []

    def item(opened: Json, closed: Json, deltas: Iterable[Json]) -> Iterator[Json]:
        at = {"output_index": len(output), "item_id": opened["id"]}
        yield {"type": "response.output_item.added", "output_index": len(output), "item": opened}
        yield from ({**delta, **at} for delta in deltas)
        yield {"type": "response.output_item.done", "output_index": len(output), "item": {**opened, **closed}}
        output.append({**opened, **closed})

    if "thinking" in step:
        kind = "response.reasoning_summary_text.delta"
        yield from item(
            {"type": "reasoning", "id": new_id("rs_"), "summary": []},
            {"summary": [{"type": "summary_text", "text": step["thinking"]}]},
            ({"type": kind, "summary_index": 0, "delta": c} for c in chunks(step, "thinking")),
        )
    if "text" in step:
        yield from item(
            {"type": "message", "id": new_id("msg_"), "role": "assistant", "content": []},
            {"status": "completed", "content": [{"type": "output_text", "text": step["text"], "annotations": []}]},
            ({"type": "response.output_text.delta", "content_index": 0, "delta": c} for c in chunks(step, "text")),
        )
    if tool := step.get("tool"):
        call = {"id": new_id("fc_"), "call_id": new_id("call_"), "name": tool["name"]}
        call |= {"namespace": tool["namespace"]} if "namespace" in tool else {}
        if isinstance(tool["input"], str):
            yield from item({**call, "type": "custom_tool_call", "input": ""}, {"input": tool["input"]}, [])
        else:
            yield from item(
                {**call, "type": "function_call", "arguments": ""}, {"arguments": json.dumps(tool["input"])}, []
            )
    usage = {
        "input_tokens": step.get("tokens", 100),
        "output_tokens": 20,
        "total_tokens": step.get("tokens", 100) + 20,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 5},
    }
    response: Json = {**head, "status": "completed", "output": output, "usage": usage}
    if reason := {"length": "max_output_tokens", "content_filter": "content_filter"}.get(step.get("finish", "")):
        response |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    yield {"type": f"response.{response['status']}", "response": response}


def chat(step: Json, model: str) -> Iterator[Json]:
    head = {"id": new_id("chatcmpl-"), "object": "chat.completion.chunk", "model": model, "created": int(time.time())}

    def chunk(delta: Json, finish: str | None = None) -> Json:
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk({"role": "assistant"})
    yield from (chunk({"reasoning_content": c}) for c in chunks(step, "thinking"))
    yield from (chunk({"content": c}) for c in chunks(step, "text"))
    if tool := step.get("tool"):
        function = {"name": tool["name"], "arguments": json.dumps(tool["input"])}
        yield chunk({"tool_calls": [{"index": 0, "id": new_id("call_"), "type": "function", "function": function}]})
    usage = {
        "prompt_tokens": step.get("tokens", 100),
        "completion_tokens": 20,
        "total_tokens": step.get("tokens", 100) + 20,
        "completion_tokens_details": {"reasoning_tokens": 5},
    }
    yield {**chunk({}, step.get("finish") or ("tool_calls" if tool else "stop")), "usage": usage}


def gemini(step: Json, model: str) -> Iterator[Json]:
    def chunk(parts: list[Json], **more: object) -> Json:
        return {"candidates": [{"content": {"role": "model", "parts": parts}, **more}], "modelVersion": model}

    if "thinking" in step:
        yield chunk([{"text": step["thinking"], "thought": True}])  # This API sends whole thoughts.
    yield from (chunk([{"text": c}]) for c in chunks(step, "text"))
    calls = [{"functionCall": {"name": tool["name"], "args": tool["input"]}}] if (tool := step.get("tool")) else []
    usage = {"promptTokenCount": step.get("tokens", 100), "candidatesTokenCount": 15, "thoughtsTokenCount": 5}
    reason = {"length": "MAX_TOKENS", "content_filter": "SAFETY"}.get(step.get("finish", ""), "STOP")
    yield chunk(calls, finishReason=reason) | {"usageMetadata": usage | {"totalTokenCount": sum(usage.values())}}


def whole_gemini(body: Json, model: str) -> Json:
    """For the questions that Gemini CLI asks on the side. One of them picks the model, and wants JSON."""
    wanted = body.get("generationConfig", {}).get("responseJsonSchema", {}).get("properties", {})
    value = {name: "ok" if each["type"].lower() == "string" else 99 for name, each in wanted.items()}
    *_, last = gemini({}, model)
    last["candidates"][0]["content"]["parts"] = [{"text": json.dumps(value) if wanted else "ok"}]
    return last


def whole_chat(step: Json, model: str) -> Json:
    *_, last = chat({}, model)
    last["choices"][0]["message"] = {"role": "assistant", "content": step.get("text", "ok")}
    return last | {"object": "chat.completion"}


DIALECTS = {"/messages": anthropic, "/responses": responses, "/chat/completions": chat}
DIALECTS |= {":streamGenerateContent": gemini, ":generateContent": gemini}


class ModelHandler(BaseHTTPRequestHandler):
    def log_message(self, format: str, *arguments: object) -> None:
        """Nothing is logged."""

    def read_json(self) -> Json:
        body: Json = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        return body

    def send_json(self, status: int, payload: Json) -> None:
        data = json.dumps(payload).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self) -> None:
        self.send_json(405 if self.path.startswith("/mcp") else 404, {"error": {"message": "not found"}})

    @property
    def route(self) -> str:
        return self.path.split("?")[0]

    @property
    def is_model_call(self) -> bool:
        return self.route.endswith(tuple(DIALECTS))

    def model_in(self, body: Json) -> str:
        return str(body.get("model") or self.route.rpartition("/")[2].partition(":")[0])

    def play(self, step: Json, body: Json) -> None:
        """Answer a model call. The step's `headers` go with a stream."""
        model = self.model_in(body)
        dialect = next(each for suffix, each in DIALECTS.items() if self.route.endswith(suffix))
        if self.route.endswith(":generateContent"):
            self.send_json(200, whole_gemini(body, model))
        elif dialect is anthropic and body.get("max_tokens") == 1:  # Claude asks so whether a model exists.
            self.send_json(200, next(anthropic(step, model))["message"])
        elif dialect is chat and not body.get("stream"):
            self.send_json(200, whole_chat(step, model))
        else:
            self._stream(dialect(step, model), step.get("headers", {}), b"data: [DONE]\n\n" * (dialect is chat))

    def _stream(self, events: Iterator[Json], headers: Json, ending: bytes) -> None:
        self.send_response(200)
        for name, value in {"Content-Type": "text/event-stream", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            for event in events:
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
            self.wfile.write(ending)
