"""An option is declared once, and a session keeps it for as long as its row says."""

import pytest

from agentshell_core import AgentShell
from agentshell_core.client.client import connect
from agentshell_core.client.local import read_options
from agentshell_core.config import load_config
from agentshell_core.model.commands.live import AddSession, Configure, OpenTask, RestartSession
from agentshell_core.model.options import OPTION_TABLE, Options
from agentshell_core.model.request import Request
from agentshell_core.model.rules import ACCESS_LEVELS
from agentshell_tui.cli import agentshell

from ..helpers import catalog, cli_json, configure


@pytest.mark.parametrize("command", ["run", "open", "resume", "compare", "review", "policy"])
def test_a_command_has_the_flags_that_the_table_gives_it(command):
    flags = {flag for parameter in agentshell.get_command(None, command).params for flag in parameter.opts}
    assert {row.flag for row in OPTION_TABLE.values() if command in row.commands} <= flags
    assert all(level in OPTION_TABLE["access"].help for level in ACCESS_LEVELS)


def test_only_what_is_given_changes_an_earlier_request():
    earlier = Request(cwd=".", plan=True, model="big", timeout=5)
    later = read_options({"plan": False, "model": " ", "timeout": None, "effort": " HIGH "}).laid_over(earlier)
    assert later == Request(cwd=".", timeout=5, effort="high")


async def test_an_unknown_keyword_is_a_type_error(work):
    with pytest.raises(TypeError, match="Unexpected options: colour"):
        await AgentShell("demo").execute(".", "go", colour="red")


def test_a_hand_over_keeps_the_limits_and_names_what_the_new_agent_cannot_honour(work):
    configure({"p": "say('ok')"})
    first = cli_json("run", "-a", "demo", "--idle-timeout", 70, "--timeout", 80, "--fail-on-refusal", "go")["id"]
    record = catalog().get(first)
    record.request = read_options({"budget": 2, "instructions": "Be brief."}).laid_over(record.request)
    catalog().store.save(record)

    taken_over = cli_json("run", "-a", "p", "--resume", first, "go on")
    request = catalog().get(taken_over["id"]).request
    assert (request.idle_timeout, request.timeout, request.fail_on_refusal) == (70, 80, True)
    lost = [warning for warning in taken_over["warnings"] if "no longer holds" in warning]
    assert [warning.split()[3] for warning in lost] == ["--instructions,", "--budget,"]


def test_a_hand_over_to_an_agent_that_can_honour_them_keeps_the_budget_and_the_instructions():
    kept = Request(cwd=".", budget=2, instructions="Be brief.", model="big").after("hand-over")
    assert kept == Request(cwd=".", budget=2, instructions="Be brief.")


@pytest.mark.parametrize("role", ["candidate", "reviewer"])
async def test_a_restart_keeps_the_role_the_folder_and_the_options(repo, role):
    (repo / "theirs").mkdir()
    folder = str(repo / "theirs") if role == "reviewer" else None
    async with connect(load_config()) as client:
        task = await client.call(OpenTask(".", Options(timeout=80), "edit"))
        first = await client.call(AddSession(task, "demo:hasty", role, folder))
        await client.call(Configure(first, plan=True))
        before = client.view.sessions[first].request
        second = client.view.sessions[await client.call(RestartSession(first))]
        assert (second.state.role, second.request) == (role, before)
        assert second.request.policy.may_edit is (role == "candidate")
