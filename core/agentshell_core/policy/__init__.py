"""This package reads rules, decides about each tool call, and says how far an agent enforces a rule.

Start at judge.py. One principle runs through all of it: a deny is read widely, and an allow is read literally.
"""
