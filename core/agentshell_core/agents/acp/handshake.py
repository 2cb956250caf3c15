"""The ACP handshake: sign in if need be, open a session, and set its mode, model and effort."""

import re
from collections.abc import Callable
from typing import Any

from ...model.json_values import Json, dig, first_string, obj, objs, string
from ..jsonrpc import RpcDriver
from ..turn import Ending

_CAPABILITIES: Json = {"elicitation": {"form": {}, "url": {}}, "session": {"compaction": {}, "notices": {}}}
# Modes are each agent's own. These names, or else a description, pick the one in which it asks before it acts.
_ASKING_MODES = ("default", "manual", "approve", "always-ask", "always_ask", "untrusted")
_ASKS = re.compile(r"\b(ask|prompt|request|require)s?\b.{0,30}(approval|permission|confirm)", re.IGNORECASE)
_DOES_NOT_ASK = re.compile(r"\b(without|never|no|not|don't|bypass|skip|auto\w*)\b", re.IGNORECASE)
_NEEDS_SIGN_IN = re.compile(r"auth|api.key|(sign|log).?in\b", re.IGNORECASE)


def _values_of(option: Json) -> list[Json]:
    """Return the values that a config option offers. They may come in groups, which are flattened."""
    values = []
    for entry in objs(option, "options"):
        values += objs(entry, "options") or [entry]
    return values


def _value_names(option: Json) -> list[str]:
    return [string(each, "value") for each in _values_of(option)]


def asking_mode(modes: list[Json]) -> str | None:
    """Return the id of the mode in which the agent asks before it acts, if one can be recognised."""
    descriptions = {first_string(mode, "id", "value"): string(mode, "description") for mode in modes}
    by_description = [
        name for name, text in descriptions.items() if _ASKS.search(text) and not _DOES_NOT_ASK.search(text)
    ]
    by_name = [name for name in _ASKING_MODES if name in descriptions]
    by_both = [name for name in by_name if name in by_description]
    for candidates in (by_both, by_description, by_name):
        if candidates:
            return candidates[0]
    # In some agents `ask` is a mode for questions only, so the name counts only if it has no description.
    if descriptions.get("ask") == "":
        return "ask"
    return None


class AcpHandshake(RpcDriver):
    """The part of `AcpDriver` that brings a session to the point where it can take a prompt."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._config_options: list[Json] = []
        self._initialize_reply: Json = {}
        self._has_authenticated = False
        self._lists_models = False

    def open(self) -> None:
        client = {"name": "agentshell", "version": "1"}
        params = {"protocolVersion": 1, "clientCapabilities": _CAPABILITIES, "clientInfo": client}
        self.call("initialize", params, self._on_initialized)

    def _on_initialized(self, reply: Json) -> None:
        self._initialize_reply = reply
        self.greeting.version = string(reply, "agentInfo", "version")
        self.before_session(self._open_session)

    def before_session(self, then: Callable[[], None]) -> None:
        """Let a subclass act between `initialize` and the opening of the session."""
        then()

    def session_parameters(self) -> Json:
        """Return the parameters with which a session is opened, whether it is new or not."""
        return {"cwd": self.request.cwd, "mcpServers": []}

    def offers(self, capability: str) -> bool:
        """Say whether the agent has listed this among the capabilities of its sessions."""
        return dig(self._initialize_reply, "agentCapabilities", "sessionCapabilities", capability) is not None

    def _open_session(self) -> None:
        request = self.request
        params = self.session_parameters()
        if not request.resume:
            self.call("session/new", params, self._on_session_opened, self._on_session_refused)
            return

        capabilities = obj(self._initialize_reply, "agentCapabilities")
        action = "fork" if request.fork else "resume"
        if not self.offers(action):
            if request.fork or not capabilities.get("loadSession"):
                reason = f"This agent cannot {action} a session."
                self.conclude(Ending("failed", reason, session_lost=True, cannot_reopen=True))
                return
            action = "load"
        params["sessionId"] = request.resume
        self.call(f"session/{action}", params, self._on_session_opened, self._on_session_refused)

    def _on_session_refused(self, reason: str) -> None:
        if _NEEDS_SIGN_IN.search(reason):
            self.once_prompted(lambda: self._authenticate(reason))  # It may open a browser.
        elif self.request.resume:
            self.lose_session(reason)
        else:
            self.end("failed", reason)

    def _authenticate(self, reason: str) -> None:
        """Sign in once and open the session again, or else fail the turn.

        An agent may store the method, or drop other credentials for it, so we never choose among several.
        """
        methods = self._sign_in_methods()
        method = self.auth_method
        if not method and len(methods) == 1 and not self.probing:
            method = methods[0]

        if method and not self._has_authenticated:
            self._has_authenticated = True
            self.call("authenticate", {"methodId": method}, lambda _: self._open_session(), self._authenticate)
            return

        message = f"Not signed in: {reason.rstrip('.')}."
        if methods and not self._has_authenticated:
            message += f" `auth` in its profile can name a way to sign in: {', '.join(methods)}."
        self.end("failed", message)

    def _sign_in_methods(self) -> list[str]:
        """Return the ids of the ways to sign in that the agent offers, except those that need a terminal."""
        methods = []
        for method in objs(self._initialize_reply, "authMethods"):
            if "terminal" not in (method.get("type"), dig(method, "_meta", "type")):
                methods.append(string(method, "id"))
        return methods

    @property
    def takes_images(self) -> bool:
        return bool(dig(self._initialize_reply, "agentCapabilities", "promptCapabilities", "image"))

    def _option(self, category: str) -> Json:
        """Return the session's config option with this category or id, or an empty object."""
        for option in self._config_options:
            if category in (option.get("category"), option.get("id")):
                return option
        return {}

    def offered_values(self, category: str) -> list[str]:
        """Return the values that the session offers for a setting."""
        return _value_names(self._option(category))

    def note_options(self, holder: Json) -> None:
        """Remember the config options in a reply or an update, and report the model that they name."""
        self._config_options = objs(holder, "configOptions") or self._config_options
        self.saw_model(self.model_name(string(self._option("model"), "currentValue")))

    def model_name(self, model_id: str) -> str:
        """Return a model's name as the user would give it."""
        return model_id

    def wanted_settings(self) -> list[tuple[str, str]]:
        """Return the settings that the launch has not made already, each as an ACP category and a value."""
        wanted = {"model": self.request.model, "thought_level": self.request.effort}
        return [(category, value) for category, value in wanted.items() if value]

    def wanted_mode(self, modes: list[Json]) -> str | None:
        """Return the id of the mode to work in, or None to leave it as it is."""
        return asking_mode(modes)

    def _on_session_opened(self, reply: Json) -> None:
        session_id: str | None = string(reply, "sessionId")
        if not session_id and not self.request.fork:
            session_id = self.request.resume
        if not session_id:
            self.end("failed", "The agent opened a session without an id.")
            return
        self.identify(session_id)

        # An agent gives its models and modes as config options, or else under `models` and `modes`.
        self.saw_model(self.model_name(string(reply, "models", "currentModelId")))
        self.note_options(reply)
        listed_models = [string(model, "modelId") for model in objs(reply, "models", "availableModels")]
        self._lists_models = bool(listed_models)
        model_ids = self.offered_values("model") or listed_models
        self.greeting.models = [self.model_name(model_id) or model_id for model_id in model_ids]
        self.greeting.efforts = self.offered_values("thought_level")

        wanted = self.wanted_settings()
        mode_option = self._option("mode")
        mode = self.wanted_mode(_values_of(mode_option) or objs(reply, "modes", "availableModes"))
        current_mode = string(mode_option, "currentValue") or string(reply, "modes", "currentModeId")
        if mode and mode != current_mode:
            wanted = [*wanted, ("mode", mode)]
        self._configure(wanted, self.become_ready)

    def send_settings(self, changed: set[str], then: Callable[[], None]) -> None:
        self._configure(self.wanted_settings(), then)

    def _configure(self, wanted: list[tuple[str, str]], then: Callable[[], None]) -> None:
        """Make the settings one after another, and call `then`. A setting that the agent refuses fails the turn."""
        if not wanted:
            then()
            return
        category, value = wanted[0]
        option = self._option(category)
        label = "effort" if category == "thought_level" else category

        def done(reply: Json) -> None:
            if objs(reply, "configOptions"):
                self.note_options(reply)
            elif category == "model":
                self.saw_model(value)
            self._configure(wanted[1:], then)

        def refused(reason: str) -> None:
            message = f"The agent refused the {label} {value!r}: {reason.rstrip('.')}."
            if option:
                message += f" It offers: {', '.join(_value_names(option)[:12])}."
            self.end("failed", message)

        if option:
            params = {"sessionId": self.session_id, "configId": string(option, "id"), "value": value}
            self.call("session/set_config_option", params, done, refused)
        elif category == "mode":
            self.call("session/set_mode", {"sessionId": self.session_id, "modeId": value}, done, refused)
        elif category == "model" and self._lists_models:
            self.call("session/set_model", {"sessionId": self.session_id, "modelId": value}, done, refused)
        else:
            self.end("failed", f"This agent offers no choice of {label} here.")
