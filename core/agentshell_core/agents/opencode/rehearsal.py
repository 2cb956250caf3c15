"""Sets OpenCode up to run against a scripted model."""

from ..rehearsal import Rehearsal, call


def rehearsal(url: str) -> Rehearsal:
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{url}/v1", "apiKey": "none"}}
    config = {
        "model": "scripted/model",
        "share": "disabled",
        "enabled_providers": ["scripted"],
        "provider": {"scripted": provider | {"models": {"model": {}}}},
    }
    off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    return Rehearsal(
        env={f"OPENCODE_DISABLE_{name}": "1" for name in off} | {"OPENCODE_ENABLE_EXA": "1"},
        files={".config/opencode/opencode.json": config},
        bash=lambda command: call("bash", command=command, description="A command"),
        read=lambda path: call("read", filePath=path),
        replace=lambda path, old, new: call("edit", filePath=path, oldString=old, newString=new),
        mcp=lambda server, tool: call(f"{server}_{tool}"),
        fetch=lambda page: call("webfetch", url=page, format="text"),
    )
