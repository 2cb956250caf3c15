"""This package makes a working copy of the project with its dependencies, takes its snapshots and removes it."""
