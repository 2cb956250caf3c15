"""What the command line tells the UI."""

from dataclasses import dataclass, field
from pathlib import Path

from agentshell_core.client import local
from agentshell_core.model import demo
from agentshell_core.model.config import Config
from agentshell_core.model.options import Options


@dataclass
class Startup:
    """`prompt` is sent at once, and `draft` waits in the prompt. The `demo` makes its repository inside `cwd`.

    `attach` names a task to show in place of a new one, and is empty for the one that needs the user most.
    """

    config: Config
    cwd: str
    agents: list[str] = field(default_factory=list)
    options: Options = field(default_factory=Options)
    prompt: str | None = None
    draft: str | None = None
    check: str | None = None
    retries: int = 0
    browse: bool = False
    demo: bool = False
    attach: str | None = None
    host: str | None = None
    in_process: bool = False  # Its tasks run in the window's own process, and end with it.
    data: Path = field(default_factory=local.data_dir)


def demo_startup(folder: Path, own: Config) -> Startup:
    """Everything that the demo makes, its sessions too, stays in `folder`. Of the user's config it takes the look."""
    config = Config(theme=own.theme, keys=own.keys, notify=own.notify, check=demo.CHECK)
    options = Options(access="edit", allow=("bash:python -m unittest",))
    agents, data = list(demo.AGENTS), folder / "data"
    return Startup(config, str(folder), agents, options, draft=demo.PROMPT, demo=True, in_process=True, data=data)
