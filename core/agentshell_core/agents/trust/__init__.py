"""Decides whether a repository's own settings may start programs or redirect a CLI.

`declarations` says how an adapter describes such files, `finding` looks for them, and `records` stores the user's
answer. `launching` applies it to an agent's launch, and `project_config` to the settings in `.agentshell.toml`.
"""
