"""The last known health of an agent: what a probe stores, and how turns correct it."""

import time

import pytest

from agentshell_core import AgentShell
from agentshell_core.client import local
from agentshell_core.client.client import connect
from agentshell_core.model.commands.agents import Examine, RecallHealth
from agentshell_core.model.events import RateLimit
from agentshell_core.store.store import Store
from agentshell_core.store.timings import Timing, add_timing

from ..helpers import executable, files

pytestmark = pytest.mark.usefixtures("work")
ANSWER = """print(json.dumps({"type": "result", "is_error": False, "result": "Hello."}))"""
REFUSAL = "sys.exit('401 Unauthorized')"


def cursor(home, status, turn=ANSWER):
    """Install a stand-in that prints `status` when asked about its sign-in, and notes that it was started."""
    code = f"""open({str(home / "started")!r}, "w")
if "--version" in sys.argv: sys.exit(print("2026.1.2"))
if "status" in sys.argv: sys.exit(print({status}))
{turn}"""
    return executable(home / "bin/cursor-agent", code)


async def call(command):
    async with connect(local.load_config()) as client:
        return await client.call(command)


async def recalled():
    (health,) = await call(RecallHealth(["cursor"]))
    return health


async def take_a_turn():
    async for _ in AgentShell("cursor").stream(cwd=".", prompt="go"):
        pass


async def test_the_last_result_is_recalled_without_starting_the_cli_or_storing_a_secret(home, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "plainlookingvalue")
    program = cursor(home, "'Not logged in: ' + os.environ['MY_TOKEN']")
    assert (await recalled()).checked_at is None
    probed = await call(Examine("cursor", "."))
    (home / "started").unlink()

    health = await recalled()
    assert (health.state, health.version, health.checked_at) == ("signed_out", "2026.1.2", probed.checked_at)
    assert not (home / "started").exists()
    assert b"plainlookingvalue" not in b"".join(files(Store().folder).values())
    program.unlink()
    assert (await recalled()).state == "missing"


async def test_a_turn_corrects_the_probe_both_ways(home):
    cursor(home, "'Not logged in'")
    await call(Examine("cursor", "."))
    await take_a_turn()
    health = await recalled()
    assert (health.state, health.signed_in, health.fix) == ("unverified", True, None)

    cursor(home, "'Fine'", REFUSAL)
    await take_a_turn()
    health = await recalled()
    assert (health.state, health.fix) == ("signed_out", "cursor-agent login")
    assert [turn.succeeded for turn in health.turns] == [True, False]
    assert (await call(Examine("cursor", "."))).state == "signed_out"  # This probe cannot tell, so the turn stands.


async def test_a_probe_that_runs_out_of_time_is_slow(home):
    executable(home / "bin/cursor-agent", "time.sleep(300)")
    executable(home / "bin/codex", "time.sleep(300)")
    for agent in ("cursor", "codex"):
        health = await call(Examine(agent, ".", timeout=0.05))
        assert (health.state, health.handshake) == ("slow", None) and "--timeout" in health.fix


async def test_a_damaged_result_is_replaced_and_a_limit_that_has_reset_is_unknown(home):
    cursor(home, "'Fine'")
    await call(Examine("cursor", "."))
    (Store().folder / "health/cursor.json").write_text("{")
    limits = [RateLimit("5 hours", 100, time.time() - 1), RateLimit("week", 40, time.time() + 3600)]
    add_timing(Store(), "cursor", Timing(time.time(), True, 1, 2, limits))
    health = await recalled()
    assert (health.checked_at, health.rate_limits) == (None, limits[1:])
    await call(Examine("cursor", "."))
    assert (await recalled()).version == "2026.1.2"
