"""Reading a remote's address, and choosing among several remotes."""

import pytest

from agentshell_core.forges import remotes
from agentshell_core.model.errors import UsageError
from agentshell_core.model.pull_requests import Repository

from ..helpers import executable, git


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("https://github.com/acme/app.git", "github.com/acme/app"),
        ("https://me:token@GitHub.com/Acme/App/", "github.com/Acme/App"),
        ("git@github.com:acme/app.js.git", "github.com/acme/app.js"),
        ("ssh://git@ssh.github.com:443/acme/app", "github.com/acme/app"),
        ("git@gitlab.example.invalid:group/sub/app.git", "gitlab.example.invalid/group/sub/app"),
        ("/srv/git/app.git", None),
        ("../a:b/c", None),
        ("file:///srv/git/app.git", None),
        ("https://github.com/acme/../app", None),
        ("ssh://-oProxyCommand=x/acme/app", None),
        ("https://[broken/acme/app", None),
    ],
)
def test_the_repository_of_an_address(address, expected):
    found = remotes.repository_at(address)
    assert (found and str(found)) == expected


def test_an_alias_of_ssh_leads_to_its_host(home):
    executable(home / "bin/ssh", "sys.argv[1:] == ['-G', '--', 'Work'] and print('user git\\nhostname github.com')")
    assert remotes.repository_at("git@Work:acme/app.git") == Repository("github.com", "acme/app")


def test_a_token_in_an_address_is_not_shown():
    urls = ["https://walrus@github.com/a/b", "ssh://git:walrus@host/a/b", "git@github.com:a/b"]
    shown = remotes.Remote("origin", urls, None).shown_urls
    assert shown == ["https://github.com/a/b", "ssh://host/a/b", "git@github.com:a/b"]


@pytest.mark.parametrize(
    ("names", "settings", "expected"),
    [
        ("only", {}, ("only", "only")),
        ("origin upstream", {}, ("origin", "upstream")),
        ("origin mine", {"remote.pushDefault": "mine"}, ("mine", "origin")),
        ("origin mine", {"branch.main.pushRemote": "mine"}, ("mine", "origin")),
        ("origin upstream", {"remote.origin.gh-resolved": "base"}, ("origin", "origin")),
        ("origin upstream", {"remote.upstream.url": "https://gitlab.com/a/b"}, ("origin", "origin")),
        ("one two", {"branch.main.remote": "two"}, ("two", "two")),
    ],
)
def test_the_remotes_to_push_to_and_to_propose_to(repo, names, settings, expected):
    for name in names.split():
        git(repo, "remote", "add", name, f"https://github.com/{name}/app")
    for key, value in settings.items():
        git(repo, "config", key, value)
    pushed_to = remotes.read(str(repo), remotes.usual_for_pushing(str(repo), "main"), for_pushing=True)
    assert (pushed_to.name, remotes.usual_base(str(repo), "main", pushed_to)) == expected


def test_several_remotes_without_a_usual_one_need_a_choice(repo):
    git(repo, "remote", "add", "one", "/one")
    git(repo, "remote", "add", "two", "/two")
    with pytest.raises(UsageError, match="--remote: one, two"):
        remotes.usual_for_pushing(str(repo), "main")
