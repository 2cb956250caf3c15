"""The agentshell command and its terminal UI."""
