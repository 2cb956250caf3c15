"""A resumed session loses none of its denies and ask rules in silence."""

import pytest

import agentshell_core

from ..helpers import catalog, cli_json, configure

pytestmark = pytest.mark.usefixtures("work")


@pytest.fixture
def session():
    configure({"p": "say('fine')"})
    return cli_json("run", "-a", "p", "--best-effort", "--deny", "edit:secret*", "--ask", "bash:rm *", "go")["id"]


def rules_of(session):
    policy = catalog().get(session).request.policy
    return sorted(map(str, policy.deny)), sorted(map(str, policy.ask))


def test_given_rules_add_to_its_own(session):
    cli_json("run", "--resume", session, "--deny", "edit:other*", "--ask", "bash:mv *", "go on")
    assert rules_of(session) == (["edit:other*", "edit:secret*"], ["bash:mv *", "bash:rm *"])


def test_a_named_policy_replaces_them_and_they_are_named(session):
    cli_json("policy", "--access", "edit", "--save", "loose")
    warnings = cli_json("run", "--resume", session, "--policy", "loose", "go on")["warnings"]
    assert "These rules of its earlier turns no longer hold: deny edit:secret*, ask bash:rm *." in warnings
    assert rules_of(session) == ([], [])


async def test_a_program_drops_the_denies_with_an_empty_list(session):
    await agentshell_core.AgentShell("p").execute(cwd=".", prompt="go on", session_id=session, deny=[])
    assert rules_of(session) == ([], ["bash:rm *"])
