"""This package is the one way to the engine, for the UI, the commands and the library alike.

Nothing is imported here: `run` starts its CLI from `local` first, and loads the rest while that boots.
"""
