"""The adapter for any agent that speaks the Agent Client Protocol. A profile in the config gives its command."""

from ...policy.enforcement import rate_untested
from ..adapter import Adapter, Launch
from .driver import AcpDriver

ADAPTER = Adapter(
    protocol="acp",
    label="ACP agent",
    launch=lambda _: Launch([]),
    driver=AcpDriver,
    rate=rate_untested,
    options=("model", "effort", "resume", "fork", "trust_workspace"),
    version_arguments=(),
    abilities=("images", "commands"),  # It says in its handshake whether it takes images.
)
