"""Confined tools get caches that they can write to, and that start with what the user's own caches hold.

tools.py says where each tool keeps its cache. mirroring.py fills a folder with links to such a cache, which stays
read-only. project_caches.py keeps one set of these folders for each project, and points the tools at it.
"""
