"""This module lets a client commit an agent's work in the user's own files itself, since it has the terminal."""

from ..workspace.turns.own_commits import commit

__all__ = ["commit"]  # The UI and the commands may not import the workspace.
