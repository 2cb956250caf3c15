"""The throw-away worktrees in which checks run, and the builds that are kept in them between runs."""
