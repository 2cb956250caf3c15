"""Comparing agents on one task: worktrees, checks, ranking, and keeping the winner."""
