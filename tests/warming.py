"""What the tests of warming share: agents that note each boot, and say in their answer what they read then."""

import sys
from pathlib import Path

from .helpers import ROOT, configure

_ANSWER = "say(os.environ['AT_BOOT']); prompt == 'wait' and until_file('go')"


def configure_booting(**settings):
    """Write a config with the agents `p` and `q`."""
    (Path.home() / "outbox").mkdir(exist_ok=True)
    agent = {"protocol": "acp", "command": [sys.executable, str(ROOT / "tests/agents/booting.py"), _ANSWER]}
    configure(agents={"p": agent, "q": agent}, **settings)


def boots():
    """Return the id of each process that has booted so far."""
    return {path.name for path in (Path.home() / "outbox").iterdir()}
