"""Rules that ask, the saved policy `default`, saving a policy, wider grants, and the spellings of a name."""

import unicodedata

import pytest

from agentshell_core import AgentShell, UsageError
from agentshell_core.agents import planning, rating
from agentshell_core.agents.pi import driver as pi
from agentshell_core.agents.registry import Roster
from agentshell_core.model.calls import Call
from agentshell_core.model.config import Config
from agentshell_core.model.request import Request
from agentshell_core.model.rules import Grant, Policy, Rule
from agentshell_core.policy import grants, saved
from agentshell_core.policy.judge import PolicyJudge
from agentshell_core.sandbox import denied_paths

from ..helpers import cli_json
from .test_guarded_reading import decide, other_than
from .test_policy import policy


def test_an_ask_rule_stands_between_allow_and_deny(work):
    rules = {"access": "full", "ask": ["bash:rm"], "allow": ["bash:rm *"], "grants": ["bash:rm a"]}
    removing = ["rm a", "ls && /bin/rm -rf b", "sudo rm a", "sh -c 'rm a'", "find . | xargs rm", "$PROGRAM a"]
    assert other_than("ask", removing, work, **rules) == {}
    assert other_than("allow", ["make", "echo rm", "cat .env"], work, **rules) == {}
    assert decide("rm a", work, **rules) == ("ask", "ask bash:rm", (), (), None)
    assert decide("rm a", work, **rules, exceptions=["bash:rm a"]).verdict == "ask"
    assert decide("rm a", work, **rules, deny=["bash:rm a"]).verdict == "deny"


def test_an_ask_rule_allows_nothing(work):
    assert decide("rm a", work, "inspect", ask=["bash:rm"]).verdict == "deny"
    assert decide("cat docs/a", work, "inspect", ask=["read:docs"]).verdict == "ask"
    assert decide(Call("edit", paths=("A.LOCK",)), work, "edit", ask=["edit:*.lock"]).verdict == "ask"


@pytest.mark.full
def test_ask_rules_come_from_flags_saved_policies_and_the_repository(repo):
    (repo / ".agentshell.toml").write_text('ask = ["bash:terraform"]\n')
    cli_json("policy", "-a", "claude", "--access", "full", "--ask", "bash:rm", "--save", "mine")
    for command, rule in {"rm a": "rm", "terraform apply": "terraform", "make": "make"}.items():
        data = cli_json("policy", "test", f"bash:{command}", "--policy", "mine", "--ask", "bash:make")
        assert (data["decision"], data["rule"], data["warnings"]) == ("ask", f"ask bash:{rule}", [])


@pytest.mark.parametrize(
    ("agent", "rules", "level"),
    [
        ("claude", policy("full", ask=["bash"]), "enforced"),
        ("claude", policy("full", ask=["bash:rm"]), "partial"),
        ("codex", policy("edit", ask=["edit:*.lock"]), "enforced"),
        ("cursor", policy("full", ask=["bash:rm"]), "unenforced"),
    ],
)
def test_an_ask_rule_has_a_row(work, agent, rules, level):
    _, row = rating.enforcement(Roster(Config()).agent(agent), Request(cwd=str(work), policy=rules))
    assert (row.rule, row.level) == (f"ask {rules.ask[0]}", level)


def test_the_default_policys_exceptions_cut_only_its_own_denies(work):
    saved.save_policy("Default", policy("full", allow=["bash"], deny=["bash:git *"], exceptions=["bash:git p*"]))

    def verdicts(own):
        judge = PolicyJudge(planning.with_repository(own, str(work))[0], str(work))
        return [judge(Call("bash", target=line)).verdict for line in ("git gc", "git pull", "git push")]

    assert verdicts(policy("full", deny=["bash:git push"])) == ["deny", "allow", "deny"]
    assert verdicts(policy("full", exceptions=["bash:git gc"])) == ["allow"] * 3
    assert verdicts(policy("inspect")) == ["deny"] * 3


@pytest.mark.full
async def test_the_default_policys_denies_hold_in_commands_the_library_and_resumed_sessions(repo):
    earlier = cli_json("run", "-a", "demo", "hello")
    saved.save_policy("default", policy(deny=["read:a.txt"]))
    for options in ([], ["--policy", "hands-off"], ["--resume", earlier["id"], "--deny", "mcp"]):
        rows = cli_json("run", "-a", "demo", *options, "hello")["enforcement"]
        assert "deny read:a.txt" in [row["rule"] for row in rows], options
    result = await AgentShell("demo").execute(".", "hello", ask=["mcp"])
    assert [row.rule for row in result.enforcement] == ["access inspect", "ask mcp", "deny read:a.txt"]
    assert cli_json("policy", "test", "read:a.txt")["rule"] == "deny read:a.txt (the saved policy default)"


COMMENTED = """\
# My policies.
[work]  # For the office.
access = "edit"
allow = [
    "bash:make *",  # It is quick.
    "bash:tox",
]

# Never at home.
[home]
deny = ["bash"]
"""


def test_saving_keeps_the_comments():
    saved.policies_path().write_text(COMMENTED)
    saved.save_policy("new", policy(ask=["bash:rm"]))
    assert saved.policies_path().read_text().startswith(COMMENTED)
    assert saved.remove_from_policy("WORK", "allow", Rule("bash", "tox"))
    assert saved.policies_path().read_text().startswith(COMMENTED.replace('    "bash:tox",\n', ""))
    assert saved.named_policy("new") == policy(ask=["bash:rm"])


def test_a_policy_saved_on_windows_keeps_its_comments_too():
    saved.policies_path().write_bytes(b"\xef\xbb\xbf" + COMMENTED.replace("\n", "\r\n").encode())
    saved.save_policy("work", policy("full", deny=["mcp"]), replaces=True)
    assert saved.named_policy("work") == policy("full", deny=["mcp"])
    assert "# Never at home." in saved.policies_path().read_text()


def test_a_grant_keeps_the_comments(work):
    text = '# Mine.\neverywhere = ["bash:make"]  # Harmless.\n'
    grants.grants_path().write_text(text)
    grants.change_grants(str(work), add=[Grant(Rule("bash", "tox"), "project")])
    assert grants.grants_path().read_text().startswith(text)
    assert [str(grant.rule) for grant in grants.saved_grants(str(work))] == ["bash:tox", "bash:make"]


@pytest.mark.full
def test_saving_replaces_another_policy_only_when_told_to(work):
    saved.policies_path().write_text(COMMENTED)
    with pytest.raises(UsageError, match="another policy named careful"):
        saved.save_policy("careful", Policy())
    failure = cli_json("policy", "-a", "claude", "--save", " Home", code=1)
    assert "--force" in failure["error"]["message"]
    assert saved.policies_path().read_text() == COMMENTED
    cli_json("policy", "-a", "claude", "--policy", "home", "--deny", "mcp", "--save", "home")
    assert saved.named_policy("home") == policy(deny=["bash", "mcp"])
    cli_json("policy", "-a", "claude", "--save", "Home", "--force")
    assert saved.named_policy("home") == Policy()


def test_no_wider_grant_turns_a_harmless_command_into_a_harmful_one(work):
    harmless = [
        *("git clean -n", "git reset a.txt", "git checkout -b a", "git push --dry-run", "git stash", "git branch a"),
        *(
            "git diff --output=a",
            "git restore --staged a",
            "ssh box ls",
            "psql db -c x",
            "sqlite3 a.db .tables",
        ),
        *("make test -n", "black --check .", "ruff format --diff", "npm publish --dry-run", "kubectl delete pod a"),
        *("docker rm a", "aws s3 ls", "gh api user", "gh repo delete a", "fly --version", "uv run git clean -n"),
        *("sort -o a b", "tar tf a.tar", "redis-cli get a", "helm uninstall a"),
    ]
    assert {line: decide(line, work).wider for line in harmless} == dict.fromkeys(harmless, ())
    assert decide("git clean -n", work).suggested == ("bash:git clean -n",)
    assert decide("fly apps list --json", work).wider == ("bash:fly apps list *",)
    assert decide("pytest tests -x", work).wider == ("bash:pytest *",)


@pytest.mark.parametrize("typed", ["NFC", "NFD"])
@pytest.mark.parametrize("stored", ["NFC", "NFD"])
def test_a_deny_covers_both_unicode_forms(work, typed, stored):
    name = unicodedata.normalize(stored, "Clé/résumé.txt")
    (work / name).parent.mkdir()
    (work / name).write_text("x")
    for pattern in ("clé", "Clé/résumé.*", "r?sumé.txt", "r[éè]sumé.txt"):
        deny = [unicodedata.normalize(typed, f"{kind}:{pattern}") for kind in ("read", "edit")]
        calls = [Call("edit", paths=(name,)), f"cat {name}", "grep -r x ."]
        assert other_than("deny", calls, work, access="full", deny=deny) == {}, pattern
    hidden = denied_paths.find(policy(deny=[unicodedata.normalize(typed, "read:résumé.txt")]), str(work), (), "/data")
    assert str(work / name) in str(hidden)
    assert decide(f"rm {name}", work, "full", deny=[unicodedata.normalize(typed, "bash:rm clé/*")]).verdict == "deny"


@pytest.mark.parametrize(
    ("path", "denied"),
    [
        ("@types/a.ts", "@types"),
        ("@types/a.ts", "types"),
        ("my\u00a0notes/a", "my notes"),
        ("my\u00a0notes/a", "my?notes"),
        ("@file:///etc/a%20b", "/etc/a b"),
        ("my\\ notes/a", "my notes"),
    ],
)
def test_every_reading_of_a_path_is_judged(work, path, denied):
    (work / "@types").mkdir()
    call = pi._describe("write", {"path": path}).call
    assert decide(call, work, "full", deny=[f"edit:{denied}"]).verdict == "deny"
