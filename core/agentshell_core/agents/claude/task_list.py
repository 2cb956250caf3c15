"""Follows Claude Code's to-do list, which Claude changes one entry at a time."""

from ...model.events import Todo
from ...model.json_values import Json, string
from ..tools import todos


class TaskList:
    """Rebuilds the whole list from the TaskCreate and TaskUpdate calls that succeed."""

    def __init__(self) -> None:
        self._entries: dict[str, Json] = {}
        self._calls: dict[str, Json] = {}

    def note_call(self, tool_id: str, name: str, arguments: Json) -> None:
        """Remember a call's arguments until its result comes, if it changes the list."""
        if name in ("TaskCreate", "TaskUpdate"):
            self._calls[tool_id] = arguments

    def after_result(self, tool_id: str, result: Json) -> list[Todo] | None:
        """Apply a call that has succeeded. Return the whole list, or None if the call was not about it."""
        arguments = self._calls.pop(tool_id, None)
        if arguments is None:
            return None
        key = string(arguments, "taskId") or string(result, "task", "id")
        self._entries[key] = self._entries.get(key, {"subject": f"Task {key}"}) | arguments
        return todos([entry for entry in self._entries.values() if entry.get("status") != "deleted"])
