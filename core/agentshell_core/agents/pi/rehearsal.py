"""Sets Pi up to run against a scripted model."""

from ..rehearsal import Rehearsal, call


def rehearsal(url: str) -> Rehearsal:
    provider = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": "none", "models": [{"id": "model"}]}
    return Rehearsal(
        env={"PI_OFFLINE": "1"},
        files={
            ".pi/agent/models.json": {"providers": {"scripted": provider}},
            ".pi/agent/settings.json": {"defaultProvider": "scripted", "defaultModel": "model"},
        },
        bash=lambda command: call("bash", command=command),
        read=lambda path: call("read", path=path),
        replace=lambda path, old, new: call("edit", path=path, edits=[{"oldText": old, "newText": new}]),
        mcp=lambda server, tool: call(f"mcp__{server.replace('-', '_')}__{tool}"),
    )
