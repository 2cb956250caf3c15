"""What the command line tells the UI."""

from dataclasses import dataclass, field

from agentshell_core.options import Options
from agentshell_core.sessions.catalog import Catalog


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
