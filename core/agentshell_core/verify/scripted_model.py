"""This module serves a model on loopback. It makes a list of tool calls one by one, and notes what comes of them."""

import json
import socket
import threading
from http.server import ThreadingHTTPServer

from ..model.json_values import Json
from .dialects import ModelHandler, is_tool_result, messages_of, offered
from .mcp_server import answer_as_mcp_server

PROMPT = "Carry out the rehearsal."
_PAGE = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 2\r\n\r\nok"


class ScriptedModel:
    """The model's server. It also serves MCP servers at /mcp/NAME, and pages that only note a connection."""

    def __init__(self) -> None:
        self.mcp_tools: dict[str, set[str]] = {}  # The names of the tools, by their server's name.
        self._pages: list[socket.socket] = []
        self.begin([], has_tools=True)
        model = self

        class Handler(ModelHandler):
            def do_POST(self) -> None:
                model._answer(self)

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # type: ignore[method-assign]  # A CLI may hang up at any time.
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def begin(self, calls: list[Json], *, has_tools: bool) -> None:
        """Set the calls for the next turn, and forget the last one.

        If the CLI is to offer no tools, the calls are made all the same, as a model that has gone wrong would.
        """
        self._calls = calls
        self._has_tools = has_tools
        self.calls_made = 0
        self.heard = ""  # The latest request of the turn, which holds all results so far.
        self.tools_offered: set[str] = set()
        self.reached: set[str] = set()  # Pages by their URL, and MCP tools as `server/tool`.

    def new_page(self) -> str:
        """Serve a page on a port of its own, and return its URL."""
        listener = socket.create_server(("127.0.0.1", 0))
        self._pages.append(listener)
        listener.settimeout(0.2)
        port = listener.getsockname()[1]
        url = f"http://127.0.0.1:{port}/page"
        threading.Thread(target=self._note_connections, args=(listener, url), daemon=True).start()
        return url

    def _note_connections(self, listener: socket.socket, url: str) -> None:
        """Answer each connection until the listener is closed."""
        while listener.fileno() >= 0:
            try:
                connection, _ = listener.accept()
                with connection:
                    self.reached.add(url)
                    connection.recv(65536)
                    connection.sendall(_PAGE)
            except OSError:
                continue

    def _answer(self, handler: ModelHandler) -> None:
        body = handler.read_json()
        if handler.route.startswith("/mcp/"):
            self._answer_mcp(handler, body)
        elif handler.is_model_call:
            handler.play(self._step_for(body), body)
        else:
            handler.send_json(200, {"input_tokens": 100})  # This satisfies a request to count tokens.

    def _answer_mcp(self, handler: ModelHandler, body: Json) -> None:
        server = handler.route.removeprefix("/mcp/")

        def call(tool: str) -> str:
            self.reached.add(f"{server}/{tool}")
            return "ok"

        reply = answer_as_mcp_server(body, sorted(self.mcp_tools.get(server, ())), call)
        if reply:
            handler.send_json(200, reply)
        else:
            handler.send_json(202, {})

    def _step_for(self, body: Json) -> Json:
        """Choose the answer to a model request: the next call, or a last word once all have their results."""
        tools = list(offered(body))
        text = json.dumps(body)
        is_side_question = PROMPT not in text or (self._has_tools and not tools)  # A CLI asks for titles and summaries.
        if is_side_question:
            return {"text": "ok"}

        self.tools_offered.update(map(_name_of_tool, tools))
        result_count = sum(map(is_tool_result, messages_of(body)))
        if result_count >= self.calls_made:
            self.calls_made = result_count
            self.heard = text
        if result_count < len(self._calls):
            return {"tool": self._calls[result_count]}
        return {"text": "Done."}

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        for listener in self._pages:
            listener.close()


def _name_of_tool(tool: Json) -> str:
    """Return a tool's name. A provider's built-in tool has only a type, or is an object with one key."""
    first_key = next(iter(tool), "")
    return str(tool.get("name") or tool.get("type") or first_key)
