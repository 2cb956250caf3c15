"""What the tests of pull requests share: a forge, an agent, and a colleague who also pushes."""

import contextlib
import os
import tempfile
from pathlib import Path

import pytest
from msgspec.structs import replace

from agentshell_core.store import pull_requests

from ..helpers import cli_json, git
from .stand_in import StandIn, is_installed

# This puppet runs the prompt's lines that start with "DO ", and keeps each prompt in the file `heard` of its home.
# It drafts a commit message in an empty folder, from a prompt that only quotes those lines.
OBEDIENT = """
with open(os.path.join(os.environ['HOME'], 'heard'), 'a') as heard:
    heard.write(prompt + '\\n')
for order in prompt.split('\\n'):
    if order.startswith('DO ') and os.listdir():
        exec(order[3:])
say('I have done it.')
"""


@contextlib.contextmanager
def serving(tool, checkout, home):
    """Run a stand-in with the checkout's main branch in acme/app, which is its origin."""
    if not is_installed(tool):
        assert tool != "gh" or not os.environ.get("AGENT_LAB_REQUIRED"), "gh is not installed"
        pytest.skip(f"{tool} is not installed")
    folder = Path(tempfile.mkdtemp(prefix="forge-", dir=home))
    with StandIn(tool, folder) as forge:
        forge.install(home / "bin")
        forge.add_remote(checkout, "origin", "acme/app")
        git(checkout, "push", "-q", "-u", "origin", "main")
        yield forge
    assert forge.strays == []


def replacing(old, new, path="a.txt"):
    """Return the order that makes the puppet edit a file."""
    return f"DO write({path!r}, Path({path!r}).read_text().replace({old!r}, {new!r}))"


def finished_work(order=None, *flags, title="Shout the first line"):
    """Run a lone agent in a worktree, and return its session's id."""
    prompt = f"{title}\n{order or replacing('one', 'ONE')}"
    return cli_json("run", "-a", "p", "--access", "edit", "--worktree", "--no-sandbox", *flags, prompt)["id"]


def follow_up(session, order):
    cli_json("run", "--resume", session, f"Go on\n{order}")


def heard():
    return Path(os.environ["HOME"], "heard").read_text()


def refusal(*args):
    """Run a command that must fail, and return its message."""
    return cli_json(*args, code=1)["error"]["message"]


def branches(bare):
    return git(bare, "for-each-ref", "--format=%(refname:lstrip=2)").split()


def colleagues_clone(bare, branch):
    clone = Path(tempfile.mkdtemp(prefix="colleague-", dir=os.environ["HOME"]))
    git(clone, "clone", "-q", "--branch", branch, bare, ".")
    return clone


def colleague_pushes(bare, branch, path, old, new, *, amends=False):
    """Have somebody else change a file on a branch of the remote, and return their commit."""
    clone = colleagues_clone(bare, branch)
    file = clone / path
    file.write_text(file.read_text().replace(old, new) if old else new)
    git(clone, "add", "-A")
    flags = ["--amend"] if amends else []
    git(clone, "commit", "-q", *flags, "-m", "By a colleague")
    git(clone, "push", "-q", "--force")
    return git(clone, "rev-parse", "HEAD").strip()


def let_a_minute_pass():
    """Make what is known of each pull request so old that a list asks again."""
    data = Path(os.environ["AGENTSHELL_DATA"])
    for record in pull_requests.load_all(data):
        record.pull_request = replace(record.pull_request, asked=record.pull_request.asked - 60)
        record.save(data)
