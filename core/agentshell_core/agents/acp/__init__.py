"""Any agent that speaks the Agent Client Protocol, through a profile in the config."""

from ...policy.enforcement import rate_untested
from ..adapter import Adapter, Launch
from .driver import AcpDriver

ADAPTER = Adapter(
    "acp",
    "ACP agent",
    lambda _: Launch([]),
    AcpDriver,
    rate_untested,
    ("model", "effort", "resume", "fork"),
    version_arguments=(),
    abilities=("images", "commands"),  # It says in its handshake whether it takes images.
)
