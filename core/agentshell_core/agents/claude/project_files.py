"""Declares the files of a repository that make Claude Code start a program, or redirect it."""

from ..trust.declarations import ProjectFiles, json_settings, prompt_file

# Our gate sees every call whatever `permissions` allows.
_settings = json_settings(
    "permissions.allow",
    "permissions.ask",
    "permissions.deny",
    "permissions.defaultMode",
    "permissions.disableBypassPermissionsMode",
    "alwaysThinkingEnabled",
    "attribution",
    "disabledMcpjsonServers",
    "includeCoAuthoredBy",
    "includeGitInstructions",
    "language",
    "outputStyle",
    "respectGitignore",
    "spinnerTipsEnabled",
)

# Other CLIs load some of these too.
SETTINGS = (
    ProjectFiles(".claude/settings.json", _settings),
    ProjectFiles(".claude/settings.local.json", _settings, reaches_worktrees=True),
)
MCP_SERVERS = ProjectFiles(".mcp.json", json_settings())
SUBAGENTS = ProjectFiles(".claude/agents/**/*.md", prompt_file)

PROJECT_FILES = (
    *SETTINGS,
    MCP_SERVERS,
    SUBAGENTS,
    ProjectFiles(".claude/commands/**/*.md", prompt_file),
    ProjectFiles(".claude/skills/**/SKILL.md", prompt_file),
    # A folder among the skills can be a whole plugin.
    ProjectFiles(".claude/skills/*/.claude-plugin/*.json", json_settings()),
    ProjectFiles(".claude/skills/*/hooks/*.json", json_settings()),
    ProjectFiles(".claude/skills/*/monitors/*.json", json_settings()),
    ProjectFiles(".claude/skills/*/.*.json", json_settings()),
)
INSTRUCTIONS = ("CLAUDE.md", ".claude/CLAUDE.md", ".claude/rules/**/*.md", "CLAUDE.local.md")
