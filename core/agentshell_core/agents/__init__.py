"""The adapters for the agent CLIs, one folder each, and the code that they share.

An adapter turns a request into a command line, and its driver turns the CLI's output into events. Neither starts a
process: the supervisor in `execution/` does.
"""
