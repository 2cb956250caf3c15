"""The capability table, which `agentshell agents` prints and the docs quote."""

from collections.abc import Iterable

from .adapter import OPTIONS, Agent


def capabilities(agents: Iterable[Agent]) -> list[list[str]]:
    """A header, then a row for each agent."""
    titles = [option.replace("add_dirs", "add-dir").replace("trust_workspace", "trust") for option in OPTIONS]
    rows = [
        [agent.name, agent.adapter.tested_version or "unverified"]
        + ["yes" if option in agent.adapter.options else "no" for option in OPTIONS]
        for agent in agents
    ]
    return [["agent", "tested on", *titles], *rows]
