"""Tests run with the sandbox that a user of this machine would get. These helpers choose another, or none."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from agentshell_core.sandbox import canary, choosing


def _working_methods():
    methods = ["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]
    with tempfile.TemporaryDirectory() as data:
        return [method for method in methods if canary.problem_with(method, Path(data)) is None]


BWRAP = shutil.which("bwrap")
WORKING = _working_methods()
# On macOS, agents are confined by default only once `policy verify` has passed for them.
needs_confined_agents = pytest.mark.skipif(
    not {"bubblewrap", "landlock"} & set(WORKING), reason="neither bubblewrap nor Landlock works here"
)


def equip(home):
    """Give a test's home this machine's bubblewrap. Where nothing can confine, consent as a user would once."""
    if BWRAP:
        (home / "bin/bwrap").symlink_to(BWRAP)
    if not WORKING:
        choosing.consent_to_unconfined_checks(home / "data")


def require(name):
    """Skip the test unless this method works here. CI sets the variable, so that there it fails instead."""
    if name not in WORKING and not os.environ.get("AGENT_LAB_REQUIRED"):
        pytest.skip(f"{name} does not work here")


@pytest.fixture(params=["bubblewrap", "landlock"])
def method(request, home):
    """Run the test under bubblewrap, and again as on a machine without it. Neither takes any setting."""
    require(request.param)
    if request.param == "landlock":
        (home / "bin/bwrap").unlink(missing_ok=True)
    return request.param


@pytest.fixture
def outbox(home):
    """Make `~/outbox`, through which confined programs can signal the test. `configure` lets them write there."""
    folder = home / "outbox"
    folder.mkdir()
    return folder
