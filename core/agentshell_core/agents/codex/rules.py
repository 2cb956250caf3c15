"""Turns a policy into Codex's settings, and rates how firmly they hold it.

Codex shows us its commands, patches and MCP calls before they run. Its other tools can only be removed.
"""

from msgspec.structs import replace

from ...model.calls import Call
from ...model.commands.rules import Prediction
from ...model.json_values import Json, obj
from ...model.rules import Policy, Rule
from ...policy.enforcement import Strength, rate_gated

_GATED_TOOLS = ("exec_command", "apply_patch")
_REMOVABLE_TOOLS = ("web_search", "view_image")


def searches(policy: Policy) -> bool:
    """Return whether Codex keeps its web tool, which also opens pages. The provider runs it without asking anyone."""
    denied = any(rule.kind == "web_fetch" or rule == Rule("tool", "web_search") for rule in policy.limits)
    return policy.grants_all("web_search") and not denied


def can_take_deny(launched: Policy, rule: Rule) -> bool:
    """Return whether a process that was started under this policy shows us the calls that a new deny is about."""
    if rule.kind.startswith("web_"):
        return not searches(launched)
    return rule.kind != "tool"


def thread_config(policy: Policy, servers: Json) -> Json:
    """Return the config overrides for a thread. `servers` holds the MCP servers in the user's config."""
    config: Json = {f"features.{feature}": False for feature in _features_to_remove(policy)}
    if policy.toolless:
        config["agents.enabled"] = False
    if not searches(policy):
        config["web_search"] = "disabled"
    if servers:
        config["mcp_servers"] = {name: _server_override(policy, server) for name, server in servers.items()}
    return config


def _features_to_remove(policy: Policy) -> list[str]:
    features = []
    if policy.bans("bash") or policy.toolless:
        features.append("shell_tool")
    denies_images = any(rule.kind == "read" or rule == Rule("tool", "view_image") for rule in policy.limits)
    if policy.access == "answer" or denies_images:
        features.append("view_image")
    if policy.access != "full" or policy.limits:
        features += ["apps", "plugins", "browser_use", "computer_use", "image_generation"]
        features.append("unified_exec_tty")  # What Codex typed into a running program would pass no gate.
    if policy.toolless:
        features += ["multi_agent", "goals"]
    return features


def _server_override(policy: Policy, server: object) -> Json:
    """Make every tool of an MCP server ask first, or turn the server off if none may run."""
    if not policy.permits("mcp"):
        return {"enabled": False}
    tools = {tool: {"approval_mode": "prompt"} for tool in obj(server, "tools")}
    return {"default_tools_approval_mode": "prompt", "tools": tools}


def _cannot_confine_itself(policy: Policy) -> bool:
    """Say whether our sandbox keeps Codex's from starting. Landlock forbids mounts, and Seatbelt does not nest."""
    return policy.confined_by in ("landlock", "seatbelt")


def sandbox(policy: Policy, roots: tuple[str, ...]) -> Json:
    """Return the settings of Codex's own sandbox for a turn. `roots` are further folders that it may write."""
    if _cannot_confine_itself(policy):
        return {"type": "externalSandbox", "networkAccess": "enabled"}
    if not policy.may_edit:
        return {"type": "readOnly"}
    online = policy.access == "full" and not any(rule.kind.startswith("web_") for rule in policy.limits)
    return {"type": "workspaceWrite", "writableRoots": list(roots), "networkAccess": online}


def rate(policy: Policy, verb: str, rule: Rule | None) -> Strength:
    """Return how firmly Codex holds to a rule, or to the access level if `rule` is None."""
    strength = rate_gated(policy, verb, rule)
    if rule is None:
        reason = "commands, patches and MCP calls are checked before they run"
        if policy.asks and not searches(policy):
            reason += "; web search cannot ask, so it is off"
        return Strength("enforced", reason)
    if verb == "allow":
        if rule.kind in ("web_search", "web_fetch") and not searches(policy):
            return Strength("partial", "Codex's one web tool is all or nothing, so it stays off: allow web_search")
        return strength
    if rule.kind == "tool" and rule.pattern not in (*_GATED_TOOLS, *_REMOVABLE_TOOLS):
        if not (rule.pattern or "").startswith("mcp__"):
            return Strength("unenforced", f"Codex shows us only {', '.join(_GATED_TOOLS)} and MCP tools")
    elif rule.kind == "mcp" and not policy.bans("mcp") and policy.permits("mcp"):
        return Strength("partial", "Codex reads a server's resources without asking", "mcp")
    elif strength.level == "enforced" and rule.kind.startswith("web_"):
        return Strength("enforced", "Codex's web tool is removed altogether")
    elif verb == "deny" and rule == Rule("bash") and policy.bans("bash"):
        return Strength("enforced", "the shell is removed; Codex has no other way to read files")
    return strength


def predict(policy: Policy, call: Call, usual: Prediction) -> Prediction:
    """Correct the usual prediction where Codex differs from an agent whose every call our gate decides."""
    if call.kind in ("bash", "read") and (policy.bans("bash") or policy.toolless):
        return replace(usual, outcome="refused", why="Codex's shell is removed, and it reads through its shell")
    if call.kind in ("web_search", "web_fetch") and not searches(policy):
        return replace(usual, outcome="refused", why="Codex's web tool is removed")
    return usual
