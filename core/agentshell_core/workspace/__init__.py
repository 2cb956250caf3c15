"""Everything that touches a repository: worktrees, their dependencies, snapshots, diffs and applying."""
