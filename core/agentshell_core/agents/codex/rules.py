"""How a policy becomes Codex settings. Codex shows us commands, patches and MCP calls; other tools are removed."""

import sys

from msgspec.structs import replace

from ...model.calls import Call
from ...model.commands.rules import Prediction
from ...model.json_values import Json, obj
from ...model.rules import Policy, Rule
from ...policy.enforcement import Strength, rate_gated

_GATED_TOOLS = ("exec_command", "apply_patch")
_REMOVABLE_TOOLS = ("web_search", "view_image")


def sandbox_alone(policy: Policy) -> bool:
    """Plain `inspect`: the read-only sandbox decides, so that any command that only reads can run."""
    patterned = any(rule.kind in ("read", "tool") or (rule.kind == "bash" and rule.pattern) for rule in policy.denies)
    return policy.access == "inspect" and not (policy.allow or policy.exceptions or patterned)


def searches(policy: Policy) -> bool:
    """The provider runs this tool, which also opens pages, without asking anyone."""
    denied = any(rule.kind == "web_fetch" or rule == Rule("tool", "web_search") for rule in policy.denies)
    return policy.grants_all("web_search") and not denied


def can_take_deny(launched: Policy, rule: Rule) -> bool:
    if rule.kind.startswith("web_"):
        return not searches(launched)
    return rule.kind != "tool" and not sandbox_alone(launched)


def thread_config(policy: Policy, servers: Json) -> Json:
    off = []
    if policy.bans("bash") or policy.toolless:
        off.append("shell_tool")
    if policy.access == "answer" or any(r.kind == "read" or r == Rule("tool", "view_image") for r in policy.denies):
        off.append("view_image")
    if policy.access != "full" or policy.denies:
        off += ["apps", "plugins", "browser_use", "computer_use", "image_generation"]
        off.append("unified_exec_tty")  # What it typed into a running program would pass no gate.
    if policy.toolless:
        off += ["multi_agent", "goals"]
    config: Json = {f"features.{feature}": False for feature in off}
    if policy.toolless:
        config["agents.enabled"] = False
    if not searches(policy):
        config["web_search"] = "disabled"
    overrides = {
        name: {
            "default_tools_approval_mode": "prompt",
            "tools": {tool: {"approval_mode": "prompt"} for tool in obj(server, "tools")},
        }
        if policy.permits("mcp")
        else {"enabled": False}
        for name, server in servers.items()
    }
    return config | ({"mcp_servers": overrides} if overrides else {})


def sandbox(policy: Policy, roots: tuple[str, ...]) -> Json:
    if policy.sandbox and sys.platform == "darwin":  # Seatbelt cannot start within itself.
        return {"type": "externalSandbox", "networkAccess": "enabled"}
    if not policy.may_edit:
        return {"type": "readOnly"}
    online = policy.access == "full" and not any(rule.kind.startswith("web_") for rule in policy.denies)
    return {"type": "workspaceWrite", "writableRoots": list(roots), "networkAccess": online}


def rate(policy: Policy, verb: str, rule: Rule | None) -> Strength:
    strength = rate_gated(policy, verb, rule)
    if rule is None:
        if sandbox_alone(policy):
            return Strength("enforced", "commands run in Codex's read-only sandbox, and other tools are removed")
        off = "; web search cannot ask, so it is off" if policy.asks and not searches(policy) else ""
        return Strength("enforced", f"commands, patches and MCP calls are checked before they run{off}")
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
    elif rule == Rule("bash") and policy.bans("bash"):
        return Strength("enforced", "the shell is removed; Codex has no other way to read files")
    return strength


def predict(policy: Policy, call: Call, usual: Prediction) -> Prediction:
    """Where Codex differs from an agent whose every call our gate decides."""
    if call.kind in ("bash", "read") and (policy.bans("bash") or policy.toolless):
        return replace(usual, outcome="refused", why="Codex's shell is removed, and it reads through its shell")
    if call.kind == "bash" and usual.outcome == "refused" and sandbox_alone(policy):
        return replace(usual, outcome="sandboxed", why="Codex runs it read-only, with no network")
    if call.kind in ("web_search", "web_fetch") and not searches(policy):
        return replace(usual, outcome="refused", why="Codex's web tool is removed")
    return usual
