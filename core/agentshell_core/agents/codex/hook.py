"""Codex runs this script before a command, and before it opens an image. It uses only the standard library.

The arguments are the folders whose images Codex may open. `allowances.py` says why the script is needed.
"""

import json
import os
import re
import sys

# This does nothing in a shell. No rule of the user's allows it, so Codex must ask us about any line that holds it.
MARK = ": agentshell; "
_APPLIES_A_PATCH = re.compile(r"(cd \S+ && )?apply_patch\b")  # Codex turns such a line into an edit, which asks.


def main() -> None:
    call = json.loads(sys.stdin.buffer.read())
    arguments = call["tool_input"]
    if call["tool_name"] == "view_image":
        path = os.path.realpath(os.path.join(call["cwd"], arguments["path"]))
        is_in_home = arguments["path"].startswith("~")
        if is_in_home or not any(os.path.commonpath([path, folder]) == folder for folder in sys.argv[1:]):
            _answer(permissionDecision="deny", permissionDecisionReason=f"{path} is outside the workspace")
    elif not _APPLIES_A_PATCH.match(arguments["command"]):
        _answer(permissionDecision="allow", updatedInput={"command": MARK + arguments["command"]})


def _answer(**fields: object) -> None:
    json.dump({"hookSpecificOutput": {"hookEventName": "PreToolUse", **fields}}, sys.stdout)


if __name__ == "__main__":
    main()
