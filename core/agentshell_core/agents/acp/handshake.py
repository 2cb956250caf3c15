"""The ACP handshake: sign in if need be, open a session, and set its mode, model and effort."""

import re
from collections.abc import Callable
from typing import Any

from ...model.json_values import Json, dig, first_string, obj, objs, string
from ..jsonrpc import RpcDriver

_CAPABILITIES: Json = {"elicitation": {"form": {}, "url": {}}, "session": {"compaction": {}, "notices": {}}}
# Modes are each agent's own. These names, or else a description, pick the one in which it asks before it acts.
_ASKING_MODES = ("default", "manual", "approve", "always-ask", "always_ask", "untrusted")
_ASKS = re.compile(r"\b(ask|prompt|request|require)s?\b.{0,30}(approval|permission|confirm)", re.IGNORECASE)
_DOES_NOT_ASK = re.compile(r"\b(without|never|no|not|don't|bypass|skip|auto\w*)\b", re.IGNORECASE)
_NEEDS_SIGN_IN = re.compile(r"auth|api.key|(sign|log).?in\b", re.IGNORECASE)


def _entries(option: Json) -> list[Json]:
    return [each for entry in objs(option, "options") for each in objs(entry, "options") or [entry]]


def _choices(option: Json) -> list[str]:
    return [string(each, "value") for each in _entries(option)]


def asking_mode(modes: list[Json]) -> str | None:
    described = {first_string(mode, "id", "value"): string(mode, "description") for mode in modes}
    by_description = [name for name, text in described.items() if _ASKS.search(text) and not _DOES_NOT_ASK.search(text)]
    by_name = [name for name in _ASKING_MODES if name in described]
    says_nothing = [name for name in ("ask",) if described.get(name) == ""]  # Elsewhere `ask` is for questions only.
    return next(
        iter([name for name in by_name if name in by_description] + by_description + by_name + says_nothing), None
    )


class AcpHandshake(RpcDriver):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._options: list[Json] = []
        self._initialized: Json = {}
        self._has_authenticated = self._has_models = False

    def open(self) -> None:
        client = {"name": "agentshell", "version": "1"}
        params = {"protocolVersion": 1, "clientCapabilities": _CAPABILITIES, "clientInfo": client}
        self.call("initialize", params, self._greeted)

    def _greeted(self, reply: Json) -> None:
        self._initialized, self.greeting.version = reply, string(reply, "agentInfo", "version")
        self._open_session()

    def _open_session(self) -> None:
        request, able = self.request, obj(self._initialized, "agentCapabilities")
        params: Json = {"cwd": request.cwd, "mcpServers": []}
        if not request.resume:
            return self.call("session/new", params, self._session_opened, self._session_refused)
        how = "fork" if request.fork else "resume"
        if dig(able, "sessionCapabilities", how) is None:
            if request.fork or not able.get("loadSession"):
                return self.lose_session(f"This agent cannot {how} a session.")
            how = "load"
        params["sessionId"] = request.resume
        return self.call(f"session/{how}", params, self._session_opened, self._session_refused)

    def _session_refused(self, reason: str) -> None:
        if _NEEDS_SIGN_IN.search(reason):
            self._authenticate(reason)
        elif self.request.resume:
            self.lose_session(reason)
        else:
            self.end("failed", reason)

    def _authenticate(self, reason: str) -> None:
        """An agent may store the method, or drop other credentials for it, so we never choose among several."""
        offered = objs(self._initialized, "authMethods")
        methods = [
            string(each, "id") for each in offered if "terminal" not in (each.get("type"), dig(each, "_meta", "type"))
        ]
        method = self.auth_method or (methods[0] if len(methods) == 1 and not self.probing else None)
        if method and not self._has_authenticated:
            self._has_authenticated = True
            self.call("authenticate", {"methodId": method}, lambda _: self._open_session(), self._authenticate)
        else:
            hint = f" `auth` in its profile can name a way to sign in: {', '.join(methods)}." if methods else ""
            self.end("failed", f"Not signed in: {reason.rstrip('.')}.{'' if self._has_authenticated else hint}")

    @property
    def takes_images(self) -> bool:
        return bool(dig(self._initialized, "agentCapabilities", "promptCapabilities", "image"))

    def _option(self, category: str) -> Json:
        return next((each for each in self._options if category in (each.get("category"), each.get("id"))), {})

    def note_options(self, holder: Json) -> None:
        self._options = objs(holder, "configOptions") or self._options
        self.saw_model(self.model_name(string(self._option("model"), "currentValue")))

    def model_name(self, model_id: str) -> str:
        """As the user would give it."""
        return model_id

    def wanted_settings(self) -> list[tuple[str, str]]:
        """What the launch has not set already."""
        wanted = {"model": self.request.model, "thought_level": self.request.effort}
        return [(category, value) for category, value in wanted.items() if value]

    def _session_opened(self, reply: Json) -> None:
        session_id = string(reply, "sessionId") or (None if self.request.fork else self.request.resume)
        if not session_id:
            return self.end("failed", "The agent opened a session without an id.")
        self.identify(session_id)
        self.saw_model(self.model_name(string(reply, "models", "currentModelId")))
        self.note_options(reply)
        listed = [string(model, "modelId") for model in objs(reply, "models", "availableModels")]
        self.greeting.models = [self.model_name(each) or each for each in _choices(self._option("model")) or listed]
        self.greeting.efforts = _choices(self._option("thought_level"))
        mode = asking_mode(_entries(self._option("mode")) or objs(reply, "modes", "availableModes"))
        current = string(self._option("mode"), "currentValue") or string(reply, "modes", "currentModeId")
        wanted = self.wanted_settings() + ([("mode", mode)] if mode and mode != current else [])
        self._has_models = bool(listed)
        return self._configure(wanted, self.become_ready)

    def send_settings(self, changed: set[str], then: Callable[[], None]) -> None:
        self._configure(self.wanted_settings(), then)

    def _configure(self, wanted: list[tuple[str, str]], then: Callable[[], None]) -> None:
        if not wanted:
            return then()
        category, value = wanted[0]
        option, what = self._option(category), "effort" if category == "thought_level" else category

        def done(reply: Json) -> None:
            if objs(reply, "configOptions"):
                self.note_options(reply)
            elif category == "model":
                self.saw_model(value)
            self._configure(wanted[1:], then)

        def refused(reason: str) -> None:
            known = f" It offers: {', '.join(_choices(option)[:12])}." if option else ""
            self.end("failed", f"The agent refused the {what} {value!r}: {reason.rstrip('.')}.{known}")

        if option:
            params = {"sessionId": self.session_id, "configId": string(option, "id"), "value": value}
            return self.call("session/set_config_option", params, done, refused)
        if category == "mode":
            return self.call("session/set_mode", {"sessionId": self.session_id, "modeId": value}, done, refused)
        if category == "model" and self._has_models:
            return self.call("session/set_model", {"sessionId": self.session_id, "modelId": value}, done, refused)
        return self.end("failed", f"This agent offers no choice of {what} here.")
