"""Reads the tools that a CLI offers its model."""


def offered(holder):
    """The tools of a request, however its dialect nests them."""
    for item in holder.get("input") or []:
        yield from offered(item) if isinstance(item, dict) and "tools" in item else []
    for tool in holder.get("tools") or holder.get("functionDeclarations") or []:
        yield from offered(tool) if tool.keys() & {"tools", "functionDeclarations"} else [tool.get("function", tool)]
