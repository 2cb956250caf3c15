"""Sets Copilot up to run against a scripted model."""

from ..rehearsal import Rehearsal, call


def rehearsal(url: str) -> Rehearsal:
    quiet = {"COPILOT_OFFLINE": "true", "COPILOT_AUTO_UPDATE": "false"}
    return Rehearsal(
        env={"COPILOT_PROVIDER_BASE_URL": f"{url}/v1", "COPILOT_MODEL": "gpt-4.1"} | quiet,
        files={},
        bash=lambda command: call("bash", command=command, description="A command"),
        read=lambda path: call("view", path=path),
        replace=lambda path, old, new: call("edit", path=path, old_str=old, new_str=new),
        mcp=lambda server, tool: call(f"{server}-{tool}"),
    )
