"""Sets Gemini CLI up to run against a scripted model."""

from ..rehearsal import Rehearsal, call


def rehearsal(url: str) -> Rehearsal:
    settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": False}}
    return Rehearsal(
        env={"GEMINI_API_KEY": "none", "GOOGLE_GEMINI_BASE_URL": url, "GEMINI_MODEL": "gemini-2.5-pro"},
        files={".gemini/settings.json": settings},
        bash=lambda command: call("run_shell_command", command=command),
        read=lambda path: call("read_file", file_path=path),
        replace=lambda path, _, new: call("write_file", file_path=path, content=f"{new}\n"),
        mcp=lambda server, tool: call(f"mcp_{server}_{tool}"),
        fetch=lambda page: call("web_fetch", prompt=f"Read {page}"),
    )
