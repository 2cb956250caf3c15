"""What the command line tells the UI."""

from dataclasses import dataclass, field
from pathlib import Path

from agentshell_core.client import local
from agentshell_core.model import demo
from agentshell_core.model.commands import PlainOptions
from agentshell_core.model.config import Config


@dataclass
class Startup:
    """`prompt` is sent at once, and `draft` waits in the prompt. The `demo` makes its repository inside `cwd`."""

    config: Config
    cwd: str
    agents: list[str] = field(default_factory=list)
    options: PlainOptions = field(default_factory=dict)
    prompt: str | None = None
    draft: str | None = None
    check: str | None = None
    shared: bool = False
    browse: bool = False
    demo: bool = False
    data: Path = field(default_factory=local.data_dir)


def demo_startup(folder: Path, own: Config) -> Startup:
    """Everything that the demo makes, its sessions too, stays in `folder`. Of the user's config it takes the look."""
    config = Config(theme=own.theme, keys=own.keys, notify=own.notify, check=demo.CHECK)
    options = {"access": "edit", "allow": ["bash:python -m unittest"]}
    return Startup(config, str(folder), list(demo.AGENTS), options, draft=demo.PROMPT, demo=True, data=folder / "data")
