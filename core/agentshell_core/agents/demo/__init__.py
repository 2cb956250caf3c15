"""The adapter for the scripted demo agent, which needs no model and no account."""

import sys
from pathlib import Path

from ...policy.enforcement import rate_gated
from ..acp.driver import AcpDriver
from ..adapter import Adapter, Launch

ADAPTER = Adapter(
    protocol="demo",
    label="Scripted demo",
    launch=lambda _: Launch([]),
    driver=AcpDriver,
    rate=rate_gated,  # It asks before every call.
    options=("model", "resume", "fork", "ephemeral", "add_dirs", "trust_workspace"),
    command=(sys.executable, "-I", str(Path(__file__).with_name("program.py"))),
    tested_version="built in",
    version_arguments=(),
    is_scripted=True,
    abilities=("steer", "images", "instructions"),  # It reads a steer when it has finished its answer.
)
