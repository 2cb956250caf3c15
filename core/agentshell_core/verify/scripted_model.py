"""A model on loopback that makes a list of calls, one after another, and notes what comes of them."""

import json
import socket
import threading
from http.server import ThreadingHTTPServer

from ..model.json_values import Json
from .dialects import ModelHandler, is_tool_result, messages_of, offered
from .mcp_server import answer_as_mcp_server

PROMPT = "Carry out the rehearsal."


class ScriptedModel:
    """It also serves MCP servers at /mcp/NAME, and pages that only note a connection."""

    def __init__(self) -> None:
        self.mcp_tools: dict[str, set[str]] = {}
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
        """Without tools it makes its calls all the same, as a model that has gone wrong would."""
        self._calls, self._has_tools = calls, has_tools
        self.calls_made = 0
        self.heard = ""  # The latest request of the turn, which holds all results so far.
        self.tools_offered: set[str] = set()
        self.reached: set[str] = set()  # Pages by their URL, and MCP tools as `server/tool`.

    def new_page(self) -> str:
        self._pages.append(listener := socket.create_server(("127.0.0.1", 0)))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/page"

        def note_connections() -> None:
            while listener.fileno() >= 0:
                try:
                    with listener.accept()[0] as connection:
                        self.reached.add(url)
                        connection.recv(65536)
                        connection.sendall(
                            b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 2\r\n\r\nok"
                        )
                except OSError:
                    continue

        listener.settimeout(0.2)
        threading.Thread(target=note_connections, daemon=True).start()
        return url

    def _answer(self, handler: ModelHandler) -> None:
        body = handler.read_json()
        if handler.route.startswith("/mcp/"):
            server = handler.route.removeprefix("/mcp/")

            def call(tool: str) -> str:
                self.reached.add(f"{server}/{tool}")
                return "ok"

            reply = answer_as_mcp_server(body, sorted(self.mcp_tools.get(server, ())), call)
            handler.send_json(200 if reply else 202, reply or {})
        elif handler.is_model_call:
            handler.play(self._step_for(body), body)
        else:
            handler.send_json(200, {"input_tokens": 100})

    def _step_for(self, body: Json) -> Json:
        """A CLI also asks on the side, for a title or a summary."""
        tools, text = list(offered(body)), json.dumps(body)
        if PROMPT not in text or (self._has_tools and not tools):
            return {"text": "ok"}
        self.tools_offered |= {str(tool.get("name") or tool.get("type") or next(iter(tool), "")) for tool in tools}
        done = sum(map(is_tool_result, messages_of(body)))
        if done >= self.calls_made:
            self.calls_made, self.heard = done, text
        return {"tool": self._calls[done]} if done < len(self._calls) else {"text": "Done."}

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        for listener in self._pages:
            listener.close()
