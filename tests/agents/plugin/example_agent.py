"""Another package's agent. Its CLI is the puppet, which runs each prompt as Python."""

import sys
from pathlib import Path

from agentshell_core.agents.acp.driver import AcpDriver
from agentshell_core.agents.adapter import Adapter, Launch
from agentshell_core.policy.enforcement import rate_untested

ADAPTER = Adapter(
    protocol="example",
    label="Example",
    command=(sys.executable, str(Path(__file__).parents[1] / "puppet.py")),
    launch=lambda request: Launch(["exec(prompt)"]),
    driver=AcpDriver,
    rate=rate_untested,
    options=("resume",),
    version_arguments=(),
    settings_files=(".example",),
)
