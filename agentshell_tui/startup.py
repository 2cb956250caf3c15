"""What the command line tells the UI."""

from dataclasses import dataclass, field
from pathlib import Path

from agentshell_core.client import local
from agentshell_core.model import demo
from agentshell_core.model.config import Config
from agentshell_core.model.options import Options


@dataclass
class Startup:
    """Everything that a window is started with."""

    config: Config
    cwd: str
    agents: list[str] = field(default_factory=list)
    options: Options = field(default_factory=Options)
    prompt: str | None = None  # It is sent at once.
    draft: str | None = None  # It waits in the prompt box.
    check: str | None = None
    retries: int = 0
    browse: bool = False  # The window opens on the list of sessions.
    demo: bool = False  # The demo makes a repository of its own inside `cwd`.
    attach: str | None = None  # A task to show in place of a new one. Empty means the one that needs the user most.
    host: str | None = None
    in_process: bool = False  # The tasks run in the window's own process, and end with it.
    paints_first: bool = False  # The window takes keys while it opens its task, instead of after that.
    data: Path = field(default_factory=local.data_dir)


def demo_startup(folder: Path, user_config: Config) -> Startup:
    """Return the start of the demo. All that it makes stays in `folder`, its sessions too.

    From the user's config it takes only the theme, the keys and the notifications.
    """
    config = Config(theme=user_config.theme, keys=user_config.keys, notify=user_config.notify, check=demo.CHECK)
    return Startup(
        config,
        str(folder),
        agents=list(demo.AGENTS),
        options=Options(access="edit", allow=("bash:python -m unittest",)),
        draft=demo.PROMPT,
        demo=True,
        in_process=True,
        data=folder / "data",
    )
