"""Reads Gemini CLI's own session store. A message is written again, under its id, each time it changes.

Older versions keep a session as one JSON document. Gemini turns that into lines when the session is resumed.
"""

import contextlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ...model import caller
from ...model.events import Text, Thinking
from ...model.json_values import Json, content_text, dig, first_string, obj, objs, parse, string, strings
from ..own_sessions import FoundSession, JsonLinesSessions, LineTest, json_lines
from ..session_items import (
    CUT_OFF,
    STOPPED,
    SessionFacts,
    SessionItem,
    ToolOutcome,
    failure,
    has_media,
    reports_failed_command,
    spent_on,
    tool_call,
    user_prompt,
)
from ..tools import describe
from .driver import TOOLS
from .usage import has_reached_limit, use_in_message

_ID_IN_FILE_NAME = 8  # A file's name holds only this many characters of its session's id.
_MESSAGES_BEGIN = re.compile(r'"messages"\s*:\s*\[')


def read_line(line: Json) -> Iterator[SessionItem]:
    """Yield what one line of a session's file adds to the conversation."""
    session_id = string(line, "sessionId")
    text = content_text(line.get("content"))
    if session_id:
        yield SessionFacts(session_id, is_subagent=line.get("kind") == "subagent")
    elif line.get("type") == "user":
        typed = content_text(line.get("displayContent")) or text
        yield from user_prompt(typed, string(line, "timestamp"), has_attachment=has_media(objs(line, "content")))
    elif line.get("type") == "gemini":
        yield from _answer(line)
    elif line.get("type") == "error" and text.startswith(("[API Error", "✕ [API Error")):
        yield failure(text)
    elif line.get("type") == "info" and text in ("Request cancelled.", "User cancelled the request."):
        yield STOPPED
    for message in objs(line, "$set", "messages"):
        yield from read_line(message)


def _answer(message: Json) -> Iterator[SessionItem]:
    yield SessionFacts(model=string(message, "model"))
    for thought in objs(message, "thoughts"):
        yield Thinking(string(thought, "description"))
    spoken_parts = [part for part in objs(message, "content") if not part.get("thought")]
    text = string(message, "content") or content_text(spoken_parts)
    if text:
        yield Text(text)
    for call in objs(message, "toolCalls"):
        yield tool_call(string(call, "id"), describe(TOOLS, string(call, "name"), obj(call, "args")))
        responses = [obj(part, "functionResponse", "response") for part in objs(call, "result")]
        output = "".join(first_string(response, "output", "error") for response in responses)
        is_failed_command = call.get("name") == "run_shell_command" and reports_failed_command(output)
        yield ToolOutcome(string(call, "id"), output, call.get("status") != "success" or is_failed_command)
    tokens = obj(message, "tokens")
    if tokens:
        request = use_in_message(message, tokens)
        yield spent_on(request, call=string(message, "id"))
        if has_reached_limit(request) and not message.get("toolCalls"):
            yield CUT_OFF


def _document(path: str | Path) -> Json:
    try:
        return parse(Path(path).read_bytes())
    except OSError:
        return {}


def _document_as_lines(path: str, end: int | None) -> Iterator[Json]:
    """Yield an older session's facts and then its messages, as far as they lie in the first `end` bytes."""
    try:
        with open(path, "rb") as file:
            text = file.read(end).decode("utf-8-sig", errors="replace")
    except OSError:
        return
    document = parse(text)
    if document:
        yield from [document, *objs(document, "messages")]
        return
    messages_begin = _MESSAGES_BEGIN.search(text)
    if messages_begin is None:
        return
    position = messages_begin.end()
    yield parse(text[:position] + "]}")
    with contextlib.suppress(ValueError, RecursionError):  # The first message that is cut off ends this.
        while True:
            message, position = json.JSONDecoder().raw_decode(text, text.index("{", position))
            yield message


def _is_current(path: str) -> bool:
    """Say whether this file holds a session as it is now. An older document stays beside the lines made from it."""
    if path.endswith(".json"):
        return not os.path.exists(f"{path}l")
    return path.endswith(".jsonl")


def _project_of(folder: Path) -> str:
    """Return the project whose chats a folder holds, or an empty string if that cannot be told.

    Older versions only name the folder after a hash of the project's path. So the likely paths are tried.
    """
    with contextlib.suppress(OSError):
        return (folder / ".project_root").read_text(errors="replace").strip()
    import hashlib  # Loading OpenSSL would add to the start of every run.

    home = folder.parents[1]
    here = Path(os.path.realpath(caller.absolute(".")))
    known = [*obj(_document(home / "projects.json"), "projects"), *_document(home / "trustedFolders.json")]
    for path in map(str, [here, *here.parents, *known]):
        if hashlib.sha256(path.encode(errors="replace")).hexdigest() == folder.name:
            return path
    return ""


def remove_empty_sessions(home: Path, project: str) -> None:
    """Remove a project's sessions that hold no conversation. Gemini stores two of those in every handshake."""
    for marker in home.glob("tmp/*/.project_root"):
        if _project_of(marker.parent) != os.path.realpath(project):
            continue
        for path in marker.parent.glob("chats/session-*.jsonl"):
            items = [item for line in json_lines(str(path)) for item in read_line(line)]
            if items and all(isinstance(item, SessionFacts) for item in items):
                with contextlib.suppress(OSError):
                    path.unlink()


class _History:
    """Holds the latest version of each message, as the lines of a file are applied in their order.

    A compaction removes the messages and writes a summary and copies of the last ones, under new ids. Here the
    originals stay instead.
    """

    def __init__(self) -> None:
        self.messages: dict[str, Json] = {}
        self._removed: set[str] = set()
        self._messages_before_copy: dict[str, int] = {}

    def apply(self, line: Json) -> None:
        if string(line, "$rewindTo"):
            self._rewind(string(line, "$rewindTo"))
        elif dig(line, "$set", "messages") is not None:
            self._replace_all(objs(line, "$set", "messages"))
        elif strings(line, "$patch", "removeIds"):
            self._remove(strings(line, "$patch", "removeIds"))
        elif "id" in line or "sessionId" in line:
            self.messages[string(line, "id")] = line

    def _rewind(self, first_id: str) -> None:
        kept_count = self._messages_before_copy.get(first_id)
        if first_id in self.messages:
            kept_count = list(self.messages).index(first_id)
        self.messages = dict(list(self.messages.items())[:kept_count])

    def _last_answer(self) -> str | None:
        """Return the id of the model's last message. The copies that Gemini writes itself name no model."""
        return next((key for key in reversed(self.messages) if self.messages[key].get("model")), None)

    def _replace_all(self, messages: list[Json]) -> None:
        by_id = {string(message, "id"): message for message in messages}
        if self._last_answer() is None:
            self.messages |= by_id
        else:
            self._remove(self.messages.keys() - by_id.keys())

    def _remove(self, ids: Iterable[str]) -> None:
        """Note that messages have left the model's context. If copies have taken their place, drop the copies."""
        self._removed.update(ids)
        last_answer = self._last_answer()
        if last_answer is None or last_answer not in self._removed:
            return
        order = list(self.messages)
        written_since = [key for key in order[order.index(last_answer) :] if key not in self._removed]
        if any(self.messages[key].get("type") == "gemini" for key in written_since):
            for key in written_since:
                del self.messages[key]
            self._messages_before_copy |= dict.fromkeys(written_since, len(self.messages))


class GeminiSessions(JsonLinesSessions, frozen=True):
    """Keeps the last version of each message, and takes the project's folder from beside the chats."""

    def entries(self, env: Mapping[str, str], naming: str = "") -> Iterator[FoundSession]:
        projects: dict[str, str] = {}
        for entry in super().entries(env, naming[:_ID_IN_FILE_NAME]):
            chats = os.path.dirname(entry.path)
            if chats not in projects:
                projects[chats] = _project_of(Path(chats).parent)
            if _is_current(entry.path):
                yield entry._replace(cwd=projects[chats])

    def lines(self, entry: FoundSession, end: int | None = None, wanted: LineTest | None = None) -> Iterable[Json]:
        if entry.path.endswith(".jsonl"):
            return json_lines(entry.path, end, wanted)
        return _document_as_lines(entry.path, end)

    def standing(self, lines: Iterable[Json]) -> Iterable[Json]:
        history = _History()
        for line in lines:
            history.apply(line)
        return history.messages.values()
