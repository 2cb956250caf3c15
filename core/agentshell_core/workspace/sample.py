"""A throw-away repository with one failing test."""

import os
import sys
from pathlib import Path

from .git import git

_FILES = {
    "slug.py": '''import re


def slugify(title):
    """Turn a title into a part of a URL."""
    words = re.split(r"[^a-z0-9]+", title.lower())
    return "-".join(words)
''',
    "test_slug.py": """import unittest

from slug import slugify


class SlugTest(unittest.TestCase):
    def test_words(self):
        self.assertEqual(slugify("Hello World"), "hello-world")

    def test_punctuation(self):
        self.assertEqual(slugify("Hello, World!"), "hello-world")
""",
    ".gitignore": "__pycache__/\n",
}


def create_sample(folder: Path) -> str:
    """Make the repository in `folder` and return its path. It puts this Python first on PATH, for the check."""
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])
    root = folder / "slugs"
    root.mkdir(parents=True)
    for name, text in _FILES.items():
        (root / name).write_text(text)
    git.git(str(root), "init", "--quiet", "--initial-branch=main")
    git.git(str(root), "add", "--all")
    first = git.commit(str(root), git.git(str(root), "write-tree"), "Add slugify", None)
    git.git(str(root), "update-ref", "HEAD", first)
    return str(root)
