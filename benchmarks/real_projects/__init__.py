"""Measures whether `compare` names the right winner on real projects. `__main__.py` says how to run it."""
