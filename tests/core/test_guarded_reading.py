"""Below `full`, secrets and what lies outside the workspace ask. Everyday reading inside the project never does."""

import re
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentshell_core.agents.claude.driver import TOOLS
from agentshell_core.agents.tools import describe
from agentshell_core.model.calls import Call
from agentshell_core.model.rules import parse_rules
from agentshell_core.policy.judge import PolicyJudge
from agentshell_core.policy.reading import patterns

from ..helpers import git
from .test_policy import policy

SECRET = "made-up-walrus-4711"
KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nbWFkZS11cC1rZXk\n-----END OPENSSH PRIVATE KEY-----\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def project(repo, home):
    tracked = {
        "src/app.py": "def main():\n    return API_KEY  # TODO\n",
        "src/secrets.py": "import os\n",
        "locales/auth.json": '{"login": "Sign in"}\n',
        "tests/fixtures/server.pem": KEY,
        "package.json": '{"name": "a", "env": {}}\n',
        ".env.example": "API_KEY=\n",
        ".gitignore": ".env\n.env.local\nnode_modules\n",
    }
    write(repo, tracked)
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "second")
    git(repo, "remote", "add", "origin", "https://example.invalid/a.git")
    untracked = {".env": f"API_KEY={SECRET}\n", "api/.env.local": f"TOKEN={SECRET}\n", "a.txt": "changed\n"}
    write(repo, untracked | {"node_modules/dotenv/index.js": "", "node_modules/dotenv/.env": "API_KEY=sample\n"})
    write(home, {".ssh/id_ed25519": KEY, ".aws/credentials": SECRET, "notes.txt": "private"})
    write(home, {".cargo/registry/src/a/lib.rs": "", ".claude/skills/a/SKILL.md": ""})
    return repo


def decide(call, cwd, access="ask", grants=(), add_dirs=(), **rules):
    if isinstance(call, str):
        call = Call("bash", "Bash", call)
    return PolicyJudge(policy(access, **rules), str(cwd), add_dirs, grants=parse_rules(grants))(call)


def tool(name, **arguments):
    return describe(TOOLS, name, arguments).call


def other_than(expected, calls, cwd, **options):
    """Return the calls that get another verdict, each with its reason."""
    decisions = {call: decide(call, cwd, **options) for call in calls}
    return {call: decision.rule for call, decision in decisions.items() if decision.verdict != expected}


NEVER_OPENING_ENV = r"""
ls
ls -la . src
ls -R src | head -50
tree -L 2 -I node_modules
pwd && whoami && date +%F
cat a.txt src/secrets.py locales/auth.json tests/fixtures/server.pem
cat node_modules/dotenv/index.js
head -n 20 a.txt; tail -5 a.txt
wc -l src/*.py
nl -ba src/app.py | sed -n '1,40p'
sed -n '/def main/,/^$/p' src/app.py
sed -n '1,5p;9,12p' a.txt
cat a.txt | sed 's/one/two/g'
awk -F: 'NR>=2 && NR<=9 {print $1}' a.txt
cut -d / -f 1 a.txt | sort -u | uniq -c
sort -t / -k2 a.txt
uniq -c a.txt
diff -u a.txt src/app.py
file a.txt; stat a.txt; du -sh .; sha256sum a.txt
test -f a.txt && echo yes
printf '%s\n' '--- a ---'
command -v python3; which git
jq . package.json
jq -r '.env | keys[]' package.json
jq --arg n a 'select(.name == $n)' package.json
cat package.json | jq -c .name
find . -name '*.py' -not -path './node_modules/*'
find . -name .env
find . -type f -name '*.py' | xargs wc -l
grep -n .env .gitignore
grep -rn API_KEY src
grep -rn '/api/' src
grep -rn --include='*.py' API_KEY .
grep -rn API_KEY . --exclude='.env*'
rg API_KEY
rg -n '\.env' src
rg -n /etc/passwd
rg -g '*.py' -e API_KEY -A 3
rg --files --hidden
rg -n 'def \w+\(' --glob '!tests'
cd src && cat ../a.txt && ls ..
git status
git status --short --branch
git -C src status
git remote -v
git branch -a
git branch --list 'fix*'
git tag -l
git log --oneline
git log --oneline --graph --decorate -20
git log -5 --stat --format='%h %an: %s'
git log -p -- src
git log -S API_KEY --oneline
git --no-pager diff
git diff --stat HEAD~1
git diff HEAD~1 -- src/app.py
git diff --cached
git show --stat HEAD
git show HEAD:src/app.py
git blame -L 1,2 src/app.py
git grep -n TODO
git ls-files --others --exclude-standard
git check-ignore -v .env
git rev-parse --abbrev-ref HEAD
git rev-list --count HEAD
git merge-base HEAD main
git describe --tags --always
git shortlog -sn
git stash list
git worktree list
git config --get user.name
cat /etc/os-release ~/.cargo/registry/src/a/lib.rs ~/.claude/skills/a/SKILL.md
ls /usr/include 2>/dev/null
""".strip().split("\n")

NOT_PRINTING_A_SECRET = r"""
cat .env.example node_modules/dotenv/.env
ls -la .env
git show HEAD
git log -p
git grep API_KEY
grep -rn TODO .
grep -rniE '(todo|fixme):?' .
grep -rn 'def \|class ' .
grep -rl API_KEY .
rg --hidden API_KEY
rg -uu 'def main'
""".strip().split("\n")

EVERYDAY_TOOLS = [
    tool("Read", file_path="src/app.py"),
    tool("Read", file_path="missing.txt"),
    tool("Glob", pattern="**/*.py"),
    tool("Grep", pattern="API_KEY", path="src"),
    tool("Grep", pattern="API_KEY", glob="*.{py,js}"),
]


def test_everyday_reading_runs_unasked(project):
    more_tools = [tool("Grep", pattern="API_KEY"), tool("Grep", pattern="."), tool("Read", file_path=".env.example")]
    everything = [*NEVER_OPENING_ENV, *NOT_PRINTING_A_SECRET, *EVERYDAY_TOOLS, *more_tools]
    assert other_than("allow", everything, project, access="inspect") == {}


def test_a_deny_of_env_files_leaves_everyday_reading_alone(project):
    calls = [*NEVER_OPENING_ENV, *EVERYDAY_TOOLS]
    assert other_than("allow", calls, project, access="inspect", deny=["read:.env*"]) == {}


def test_the_whole_project_is_readable_from_a_subfolder_and_from_a_worktree(project, tmp_path):
    assert decide("cat ../a.txt", project / "src").verdict == "allow"
    git(project, "worktree", "add", "-q", str(tmp_path / "other"))
    assert decide(tool("Read", file_path=f"{project}/a.txt"), tmp_path / "other").verdict == "allow"
    assert decide(tool("Read", file_path=f"{project}/.env"), tmp_path / "other").verdict == "ask"


def test_pythons_own_library_is_readable_wherever_it_is_installed(project, home):
    write(home, {"conda/lib/python3.12/os.py": "", "conda/lib/python3.12/json/decoder.py": ""})
    write(home, {"notes/lib/python3.12/plan.txt": ""})
    assert decide("cat ~/conda/lib/python3.12/json/decoder.py", project).verdict == "allow"
    assert decide("cat ~/notes/lib/python3.12/plan.txt", project).verdict == "ask"


READING_A_SECRET = r"""
cat .env
cat api/.env.local
cat ./src/../.ENV
cat .e*
cat .[^x]nv
cat innocent
cat < .env
cd api && head -1 .env.local
sed -n 1p .env
awk '{print}' .env
jq -R . .env
sort .env
diff .env .env.example
diff --from-file=.env a.txt
diff -r api src
grep KEY .env
grep -f .env a.txt
grep -rn API_KEY .
grep -r '' api
grep -rv nothing api
grep -r 'nothing\|walrus' api
grep -rE 'TOK(x)?EN' api
rg -uu KEY
rg -g .env KEY
rg KEY .env
git diff --no-index /dev/null .env
git diff /dev/null .env
git blame .env
cat ~/.ssh/id_ed25519
ls ~/.ssh
cat ~/.aws/credentials
cat deploy_key
cat config/credentials.json
cat /proc/self/environ
tr '\0' '\n' < /proc/1/environ
env
printenv
echo $HOME
jq -n env
jq -n '$ENV.HOME'
awk 'BEGIN {print ENVIRON["HOME"]}'
cat ~/notes.txt
cat ../home/notes.txt
ls ..
cd ~ && ls
cd src & cat ../a.txt
find / -name '*.pem'
grep -r private ~
echo ~/*
git -C .. status
cat away/notes.txt
""".strip().split("\n")


@pytest.fixture
def secret_calls(project, home):
    write(project, {"deploy_key": KEY, "config/credentials.json": "{}"})
    (project / "innocent").symlink_to(".env")
    (project / "away").symlink_to(home)
    paths = (
        ".env",
        " .env ",
        "@.env",
        "innocent",
        "~/.ssh/id_ed25519",
        f"file://{home}/notes.txt",
        "/proc/self/environ",
    )
    tools = [tool("Read", file_path=path) for path in paths]
    tools += [tool("Glob", pattern=f"{home}/*"), tool("Glob", pattern="~/*"), tool("Grep", pattern="x", path=str(home))]
    tools += [tool("Grep", pattern="KEY", path=".env"), tool("Grep", pattern="API_KEY", glob=".env")]
    return [*READING_A_SECRET, *tools]


@pytest.mark.parametrize(("access", "verdict"), [("inspect", "deny"), ("edit", "ask"), ("full", "allow")])
def test_secrets_and_what_is_outside_ask_below_full(project, secret_calls, access, verdict):
    assert other_than(verdict, secret_calls, project, access=access) == {}


def test_a_search_outside_git_asks_only_if_it_would_print_the_secret(work):
    write(work, {".env": f"API_KEY={SECRET}\n", "a.py": "API_KEY  # TODO"})
    assert decide(tool("Grep", pattern="TODO"), work).verdict == "allow"
    assert decide(tool("Grep", pattern="api_key"), work)[:2] == ("ask", "access ask: .env may hold secrets")


def test_git_asks_only_when_it_would_print_a_committed_secret(project):
    git(project, "add", "-f", ".env")
    git(project, "commit", "-qm", "by mistake")
    blob = subprocess.check_output(["git", "rev-parse", "HEAD:.env"], text=True).strip()
    printing = ["git show", "git log -p", "git log --oneline --graph -p", "git diff HEAD~1", "git show HEAD:.env"]
    printing += ["git grep API_KEY", "git grep walrus HEAD", f"git show {blob}", "git log -L1,1:.env"]
    assert other_than("ask", printing, project) == {}
    harmless = ["git diff", "git show --stat", "git log", "git log -p -- src", "git grep TODO", "git show HEAD~1"]
    assert other_than("allow", harmless, project) == {}

    git(project, "rm", "-q", ".env")
    git(project, "commit", "-qm", "removed")
    assert decide("git log -p", project).verdict == "ask"
    git(project, "remote", "set-url", "origin", f"https://me:{SECRET}@example.invalid/a.git")
    assert other_than("ask", ["git remote -v", "cat .git/config"], project) == {}


def test_an_allow_lifts_it_but_a_wildcard_for_something_else_does_not(project, home):
    for rule in ("read:.env", "read", "bash:cat .env"):
        assert decide("cat .env", project, "inspect", allow=[rule]).verdict == "allow", rule
    assert decide("cat .env", project, allow=["bash:cat *", "edit:./**"], grants=["read:*"]).verdict == "ask"
    assert decide("cat ~/notes.txt", project, allow=["bash:cat *"]).verdict == "allow"
    assert decide("cat ~/notes.txt", project, add_dirs=[str(home)]).verdict == "allow"
    assert decide("grep -r walrus ~", project, add_dirs=[str(home)]).verdict == "ask"

    asked = decide("grep -r walrus .", project)
    assert (sorted(asked.suggested), asked.wider) == (["read:./.env", "read:./api/.env.local"], ())
    assert decide("grep -r walrus .", project, grants=asked.suggested).verdict == "allow"


def test_what_only_looks_like_reading_is_refused(project):
    write(project, {"bare/HEAD": "ref: refs/heads/main\n", "bare/objects/x": "", "bare/config": ""})
    commands = [
        *("git -C bare status", "cd bare && git log", "git remote add a b", "git remote -v update", "git tag v1"),
        *("git branch -D main", "git branch --list -D main", "git stash", "git stash drop", "git reflog expire"),
        *("git config user.name x", "git config --list", "git worktree prune", "git -C", "git blame -S.env a.txt"),
        *("sed 's/a/b/w x' a.txt", "sed 's/a/b/e' a.txt", "sed -n '1r .env' a.txt", "sed -n '/[/]/p;w x' a.txt"),
        *("awk '{print > \"x\"}' a.txt", "awk 'BEGIN {system(\"x\")}'", "awk -f x a.txt", "jq --rawfile a .env -n ."),
        *("printf -v PATH x", "date -s now", "file -C", "xargs cat", "command rm a.txt", "test -v 'a[$(x)]'"),
        *("uniq a.txt b", "tree -Lo 1 x", "rg -z x", "find . -fprint x", "sort --compress-program=x a.txt"),
    ]
    assert other_than("deny", commands, project, access="inspect") == {}


PIECES = st.sampled_from([*"ab.*+?|()^$", "[ab]", "[^a]", "{0,1}", "{2}", r"\.", r"\|", r"\(", r"\)", r"\w", r"\?"])


@settings(max_examples=400)
@given(st.lists(PIECES, max_size=7).map("".join), st.text("ab.|(", max_size=5))
@pytest.mark.filterwarnings("ignore")
def test_a_pattern_that_matches_is_never_said_not_to(pattern, text):
    try:
        matches = re.search(pattern, text)
    except re.error:
        matches = None
    assert patterns.may_match(pattern, text) or not matches


GREP = shutil.which("grep")


@given(st.lists(PIECES, max_size=6).map("".join), st.text("ab.|(", max_size=5))
def test_nor_is_one_that_real_grep_matches(pattern, text):
    found = subprocess.run([GREP, "-e", pattern], input=f"{text}\n", text=True, capture_output=True)
    assert patterns.may_match(patterns.from_basic_syntax(pattern), text) or found.returncode != 0
