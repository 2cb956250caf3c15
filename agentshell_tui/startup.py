"""What the command line tells the UI."""

from dataclasses import dataclass, field
from pathlib import Path

from agentshell_core.config import Config
from agentshell_core.options import Options
from agentshell_core.sessions.catalog import Catalog
from agentshell_core.sessions.store import Store


@dataclass
class Startup:
    """`prompt` is sent at once, and `draft` waits in the prompt."""

    catalog: Catalog
    cwd: str
    agents: list[str] = field(default_factory=list)
    options: Options = field(default_factory=Options)
    prompt: str | None = None
    draft: str | None = None
    shared: bool = False
    browse: bool = False
    demo: bool = False


def demo_startup(folder: Path, own: Config) -> Startup:
    """Everything that the demo makes, its sessions too, stays in `folder`. Of the user's config it takes the look."""
    from agentshell_core.demo import sample

    config = Config(theme=own.theme, keys=own.keys, notify=own.notify, check=sample.CHECK)
    options: Options = {"access": "edit", "allow": ["bash:python -m unittest"]}
    catalog = Catalog(Store(folder / "data"), config)
    return Startup(catalog, sample.create_sample(folder), list(sample.AGENTS), options, draft=sample.PROMPT, demo=True)
