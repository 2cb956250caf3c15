"""The base class of the drivers that speak JSON-RPC 2.0: Codex, Copilot and ACP."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from ..model.json_values import Json, first_string, obj, plain, string
from .driver import Driver

OnResult = Callable[[Json], None]
OnError = Callable[[str], None]

_METHOD_NOT_FOUND = -32601


class Responder(Struct, frozen=True):
    """Sends the result of one request of the CLI's."""

    driver: Driver
    id: object

    def __call__(self, result: object) -> None:
        self.driver.send({"jsonrpc": "2.0", "id": self.id, "result": result})


class RpcDriver(Driver):
    """Matches replies to our calls, and passes the CLI's requests and notifications to a subclass."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._awaited_replies: dict[int, tuple[OnResult | None, OnError | None]] = {}
        self._last_call_id = 0

    def on_notification(self, method: str, params: Json) -> bool:
        """Handle a message that needs no reply, and return whether it was understood."""
        raise NotImplementedError

    def on_request(self, method: str, params: Json, respond: Responder) -> bool:
        """Answer now or later and return True, or return False to have the request refused."""
        raise NotImplementedError

    def call(self, method: str, params: Json, then: OnResult | None = None, failed: OnError | None = None) -> None:
        """Call a method of the CLI's, leaving out the parameters that are None.

        `then` gets the result, and `failed` the text of an error. Without `failed`, an error fails the turn.
        """
        self._last_call_id += 1
        self._awaited_replies[self._last_call_id] = (then, failed)
        params = {name: value for name, value in params.items() if value is not None}
        self.send({"jsonrpc": "2.0", "id": self._last_call_id, "method": method, "params": params})

    def notify(self, method: str, params: Json) -> None:
        self.send({"jsonrpc": "2.0", "method": method, "params": params})

    def receive(self, message: Json) -> bool:
        method = message.get("method")
        if not isinstance(method, str):
            return self._receive_reply(message)

        params = obj(message, "params")
        if method in ("$/cancel_request", "$/cancelRequest"):
            self.withdraw(params.get("requestId", params.get("id")))
            return True
        if "id" not in message:
            return self.on_notification(method, params)

        request_id = plain(message["id"])
        if not self.on_request(method, params, Responder(self, request_id)):
            error = {"code": _METHOD_NOT_FOUND, "message": f"agentshell does not offer {method}"}
            self.send({"jsonrpc": "2.0", "id": request_id, "error": error})
        return True

    def _receive_reply(self, message: Json) -> bool:
        call_id = message.get("id")
        if not isinstance(call_id, int) or call_id not in self._awaited_replies:
            return False
        then, failed = self._awaited_replies.pop(call_id)
        if message.get("error") is None:
            if then:
                then(obj(message, "result"))
        elif failed:
            failed(_error_reason(message))
        else:
            self.end("failed", _error_reason(message))
        return True


def _error_reason(reply: Json) -> str:
    """Return the message of an error reply, followed by its details if they add anything."""
    error = obj(reply, "error")
    reason = string(error, "message") or string(reply, "error")
    detail = string(error, "data") or first_string(error.get("data"), "details", "message")
    if detail and detail not in reason:
        return f"{reason}: {detail}"
    return reason


def ignore(_: object) -> None:
    """Do nothing. This is the callback for a reply that changes nothing."""
