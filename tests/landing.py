"""What the tests of landing share: a project with a check, and a puppet that works and drafts messages."""

import os
import shutil
import subprocess
from pathlib import Path

from .helpers import cli_json, configure, git
from .projects.samples import commit_files

# Every file `uses-NAME` needs a file `has-NAME`. So one task can use what another removes, with no conflict.
CHECK_SCRIPT = """
for file in uses-*; do
    [ -e "$file" ] || continue
    [ -e "has-${file#uses-}" ] || { echo "${file#uses-} is gone"; exit 1; }
done
"""
CHECK = "sh check.sh"
USE = "write('uses-old', 'yes')"
REMOVE = "os.remove('has-old')"

# It runs the Python after DO in a prompt, drafts a message when it is asked to, and mends what it is told of.
WORKER = """
def shell(line):
    subprocess.run(line, shell=True, check=True, stdout=subprocess.DEVNULL)

if '<commit-message>' in prompt:
    write(Path.home() / 'outbox/asked', prompt)
    say('Here: <commit-message>feat: drafted\\n\\nBecause.</commit-message>')
elif 'fail together' in prompt:
    write(Path.home() / 'outbox/told', prompt)
    os.remove('uses-old')
    write('corrected', 'yes')
elif 'Resolve the conflicts' in prompt:
    write('has-old', 'both')
else:
    exec(prompt.split('DO ')[-1].split('\\n')[0])
"""


def make_project(folder, **settings):
    configure({"p": WORKER}, **settings)
    return commit_files(folder, {"check.sh": CHECK_SCRIPT, "has-old": "old\n", ".gitignore": ".env\n"})


def task(code, check=CHECK, title="Do the work"):
    """Run a task to its end, and return its candidate's id."""
    (candidate,) = cli_json("compare", "-a", "p", "--check", check, f"{title}\nDO {code}")["candidates"]
    return candidate["id"]


def colleague(project, message, *removed):
    """Make a commit that removes these files, and adds one of its own."""
    for name in removed:
        git(project, "rm", "-q", name)
    (project / message).write_text("news\n")
    git(project, "add", message)
    git(project, "commit", "-qm", message)


def subjects(project, revisions="HEAD"):
    return git(project, "log", "--format=%s", revisions).splitlines()


def heard(name):
    """Return the prompt with which the puppet was `asked` for a message, or `told` of a failure."""
    return Path(os.environ["HOME"], "outbox", name).read_text()


def sign_with_ssh(project, passphrase):
    """Have the project's commits signed with a new key, and return False if there is no ssh-keygen."""
    program = shutil.which("ssh-keygen", path=os.defpath)
    if program is None:
        return False
    key = Path(os.environ["HOME"], "signing-key")
    subprocess.run([program, "-q", "-t", "ed25519", "-a", "1", "-N", passphrase, "-f", key], check=True)
    settings = {"gpg.format": "ssh", "gpg.ssh.program": program, "user.signingKey": key, "commit.gpgSign": "true"}
    for name, value in settings.items():
        git(project, "config", name, value)
    return True


def is_signed(project, commit):
    return "BEGIN SSH SIGNATURE" in git(project, "cat-file", "commit", commit)
