"""Starts the puppet as a CLI that reads files while it boots. It notes each boot in ~/outbox, and in `AT_BOOT`."""

import json
import os
import runpy
import sys
from pathlib import Path

names = ("AGENTS.md", "a.txt", ".env", "notes/imported.txt", "made-by-set-up")
at_boot = {name: Path(name).read_text() for name in names if Path(name).is_file()}
at_boot |= {"id": os.urandom(6).hex(), "cwd": os.getcwd()}
os.environ["AT_BOOT"] = json.dumps(at_boot)
(Path.home() / "outbox" / at_boot["id"]).touch()
if (Path.home() / "broken").exists():
    sys.exit("The CLI is broken.")
runpy.run_path(str(Path(__file__).with_name("puppet.py")))
