"""Reading the CLIs' own session stores, and never writing to them.

Their listing protocols would need each CLI started, which takes seconds and writes to its home.
"""
