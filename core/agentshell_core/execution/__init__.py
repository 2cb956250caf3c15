"""This package starts, watches and ends processes: the agents, and commands such as checks."""
