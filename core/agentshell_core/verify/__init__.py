"""This package is `policy verify`, which has an installed CLI try to break the rules.

Start at rehearsing.py. What it finds is kept by policy/verified.py, which lies in a lower layer because every launch
reads it.
"""
