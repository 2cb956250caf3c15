"""Reads what Codex says about our hook. `allowances.py` says what the hook is for."""

from ...model.json_values import Json, objs, string

# The launch sets this variable to a rule file that allows commands. The driver then refuses to run without the hook.
ALLOWING_FILE_VARIABLE = "AGENTSHELL_CODEX_ALLOWING_RULES"


def trust_in_our_hook(listing: Json) -> Json:
    """Return the thread's setting that lets our hook run, given Codex's list of hooks. It is empty if ours is off."""
    for folder in objs(listing, "data"):
        for hook in objs(folder, "hooks"):
            if is_our_hook(hook):
                return {string(hook, "key"): {"trusted_hash": string(hook, "currentHash"), "enabled": True}}
    return {}


def is_our_hook(hook: Json) -> bool:
    """Say whether a listed hook, or one run of it, is ours. Only ours comes from the command line."""
    return string(hook, "source") == "sessionFlags" and string(hook, "eventName") == "preToolUse"
