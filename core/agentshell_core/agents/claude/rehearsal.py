"""Sets Claude Code up to run against a scripted model."""

from ..rehearsal import Rehearsal, call


def rehearsal(url: str) -> Rehearsal:
    quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}
    return Rehearsal(
        env={"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "none"} | quiet,
        files={".claude/settings.json": {"skipWebFetchPreflight": True}},
        bash=lambda command: call("Bash", command=command),
        read=lambda path: call("Read", file_path=path),
        replace=lambda path, old, new: call("Edit", file_path=path, old_string=old, new_string=new),
        mcp=lambda server, tool: call(f"mcp__{server}__{tool}"),
        fetch=lambda page: call("WebFetch", url=page, prompt="Read it."),
    )
