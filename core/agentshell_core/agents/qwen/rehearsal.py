"""Sets Qwen Code up to run against a scripted model."""

from ..rehearsal import Rehearsal, call


def rehearsal(url: str) -> Rehearsal:
    return Rehearsal(
        env={"OPENAI_API_KEY": "none", "OPENAI_BASE_URL": f"{url}/v1", "OPENAI_MODEL": "qwen3-coder-plus"},
        files={".qwen/settings.json": {"privacy": {"usageStatisticsEnabled": False}}},
        bash=lambda command: call("run_shell_command", command=command),
        read=lambda path: call("read_file", file_path=path),
        replace=lambda path, old, new: call("edit", file_path=path, old_string=old, new_string=new),
        mcp=lambda server, tool: {"name": "tool_call", "input": {"name": f"mcp__{server}__{tool}", "arguments": {}}},
        fetch=lambda page: {
            "name": "tool_call",
            "input": {"name": "web_fetch", "arguments": {"url": page, "prompt": "Read."}},
        },
    )
