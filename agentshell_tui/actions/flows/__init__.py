"""Handlers that take several steps, such as a dialog and then a command, or that several screens share."""
