"""The demo's task."""

import sys
from pathlib import Path

PROMPT = "The test for slugify fails. Find out why and fix it."
AGENTS = ("demo:careful", "demo:hasty", "demo:thorough")
CHECK = f"{Path(sys.executable).name} -m unittest"
