"""Runs `agentshell compare` with scripted agents, each of which turns the base into one version."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import tomli_w

from tests.helpers import stop_host

from ..rig import AGENTSHELL

PUPPET = str(Path(__file__).parents[2] / "tests/agents/puppet.py")
# For each way to confine a comparison, these are the options that make it use that way or fail.
CONFINEMENTS = {"bubblewrap": ["--sandbox"], "landlock": ["--sandbox"], "nothing": ["--no-sandbox"]}
AGENT_CODE = """
plan = json.loads(Path({plan!r}).read_text())
time.sleep(plan["seconds"])
for name, text in plan["writes"].items():
    write(name, text)
for name in plan["removes"]:
    os.remove(name)
say(repr(time.time()))
"""


class Compared(NamedTuple):
    """Holds what `compare --json` gave, with its whole time and the moment at which it ended."""

    data: dict
    seconds: float
    ended_at: float

    @property
    def winner(self):
        """Return the name of the winning agent, or None."""
        agents = {each["id"]: each["agent"] for each in self.data["candidates"]}
        return agents.get(self.data["winner"])

    @property
    def seconds_after_last_turn(self):
        """Return the time from the last agent's answer, which is the moment of its writing, to the verdict."""
        return self.ended_at - max(float(each["response"]) for each in self.data["candidates"])

    @property
    def verdicts(self):
        """Return the winner, and each agent's result with its tests."""
        checks = {each["agent"]: each["check"] for each in self.data["candidates"]}
        return self.winner, {agent: (check["passed"], check["tests"]) for agent, check in checks.items()}


def compare(checkout, scenario, *, confined_by=None, agent_seconds=0):
    """Compare a scenario's candidates in a checkout that is at its base. Nothing is set but the check."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        config = {"agents": {}}
        command = [AGENTSHELL, "compare", "--check", checkout.project.check, "--json"]
        for name, version in scenario.candidates.items():
            plan = folder / f"{name}.json"
            plan.write_text(json.dumps(_plan(scenario.base, version, agent_seconds)))
            agent = [sys.executable, PUPPET, AGENT_CODE.format(plan=str(plan))]
            config["agents"][name] = {"protocol": "acp", "command": agent}
            command += ["--agent", name]
        if confined_by:
            command += CONFINEMENTS[confined_by]
        if confined_by in ("bubblewrap", "landlock"):
            config["in_sandbox"] = {"methods": [confined_by]}
        (folder / "config.toml").write_text(tomli_w.dumps(config))

        variables = checkout.environment()
        variables["AGENTSHELL_CONFIG"] = str(folder / "config.toml")
        variables["AGENTSHELL_DATA"] = str(folder / "data")
        started_at = time.time()
        try:
            ended = subprocess.run(
                [*command, "Do it"], cwd=checkout.root, env=variables, capture_output=True, text=True
            )
            ended_at = time.time()
        finally:
            stop_host(folder / "data")

    data = json.loads(ended.stdout or "{}").get("data")
    if not data:
        raise RuntimeError(f"`compare` gave no result:\n{ended.stdout}{ended.stderr}")
    return Compared(data, ended_at - started_at, ended_at)


def _plan(base, version, seconds):
    before = base.files()
    after = version.files()
    return {
        "seconds": seconds,
        "writes": {path: text for path, text in after.items() if before.get(path) != text},
        "removes": [path for path in before if path not in after],
    }
