"""The JSON-RPC 2.0 half of the Codex, Copilot and ACP drivers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..model.json_values import Json, first_string, obj, plain, string
from .driver import Driver

OnResult = Callable[[Json], None]
OnError = Callable[[str], None]


@dataclass(frozen=True)
class Responder:
    """Sends the result of one request of the CLI's."""

    driver: Driver
    id: object

    def __call__(self, result: object) -> None:
        self.driver.send({"jsonrpc": "2.0", "id": self.id, "result": result})


class RpcDriver(Driver):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._calls: dict[int, tuple[OnResult | None, OnError | None]] = {}
        self._serial = 0

    def on_notification(self, method: str, params: Json) -> bool:
        raise NotImplementedError

    def on_request(self, method: str, params: Json, respond: Responder) -> bool:
        """Answer now or later and return True, or return False to have the request refused."""
        raise NotImplementedError

    def call(self, method: str, params: Json, then: OnResult | None = None, failed: OnError | None = None) -> None:
        """Parameters that are None are left out. Without `failed`, an error reply fails the turn."""
        self._serial += 1
        self._calls[self._serial] = (then, failed)
        params = {name: value for name, value in params.items() if value is not None}
        self.send({"jsonrpc": "2.0", "id": self._serial, "method": method, "params": params})

    def notify(self, method: str, params: Json) -> None:
        self.send({"jsonrpc": "2.0", "method": method, "params": params})

    def receive(self, message: Json) -> bool:
        method = message.get("method")
        if isinstance(method, str):
            params = message.get("params")
            params = params if isinstance(params, dict) else {}
            if method in ("$/cancel_request", "$/cancelRequest"):
                self.withdraw(params.get("requestId", params.get("id")))
                return True
            if "id" not in message:
                return self.on_notification(method, params)
            head = {"jsonrpc": "2.0", "id": plain(message["id"])}
            if not self.on_request(method, params, Responder(self, head["id"])):
                self.send(head | {"error": {"code": -32601, "message": f"agentshell does not offer {method}"}})
            return True
        if not isinstance(message.get("id"), int) or message["id"] not in self._calls:
            return False
        then, failed = self._calls.pop(message["id"])
        if message.get("error") is None:
            if then:
                then(obj(message, "result"))
            return True
        error = obj(message, "error")
        detail = string(error, "data") or first_string(error.get("data"), "details", "message")
        reason = string(error, "message") or string(message, "error")
        reason = f"{reason}: {detail}" if detail and detail not in reason else reason
        if failed:
            failed(reason)
        else:
            self.end("failed", reason)
        return True


def ignore(_: object) -> None:
    """For a reply that changes nothing."""
