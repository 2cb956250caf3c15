"""What we put into a prompt ourselves obeys the rules, and what was left out is named."""

import subprocess

import pytest

from agentshell_core.model.disclosure import Excerpt
from agentshell_core.policy.disclosure import LEFT_OUT, screen, screen_prompt

from ..helpers import git
from .test_guarded_reading import write
from .test_policy import policy


def screened(excerpt, cwd, access="inspect", **rules):
    result = screen([excerpt], policy(access, **rules), str(cwd))
    return result.texts[0], result.left_out


def diff_of(repo, files):
    write(repo, files)
    git(repo, "add", "-Af")
    return subprocess.check_output(["git", "diff", "--cached", "-M", "--binary"], text=True)


@pytest.mark.parametrize("name", [".env", "my dir/prod.env", 'é "b"/.env', "a b/b/.env.local"])
def test_a_diff_loses_only_the_withheld_files(repo, name):
    diff = diff_of(repo, {name: "-- a\n++ b\nwalrus\n", "z.txt": "pelican\n", ".env.example": "KEY=\n"})
    text, left_out = screened(Excerpt(diff), repo)
    assert "walrus" not in text
    assert "+pelican" in text
    assert "+KEY=" in text
    assert left_out == [name]
    assert screened(Excerpt(diff), repo, "full") == (diff, [])
    assert screened(Excerpt(diff), repo, allow=["read:*env*"]) == (diff, [])


@pytest.mark.parametrize("verb", ["deny", "ask"])
def test_a_rule_withholds_a_file_under_its_old_name_too(repo, verb):
    git(repo, "mv", "a.txt", "b.txt")
    diff = diff_of(repo, {"b.txt": "one\ntwo\nthree\nfour\nfive\nwalrus\n"})
    assert "rename from" in diff
    assert screened(Excerpt(diff), repo, "full", **{verb: ["read:a.txt"]}) == ("", ["a.txt"])


def test_output_loses_the_values_of_withheld_files_and_keeps_the_rest(repo, home, monkeypatch):
    env_file = '\ufeffexport API_KEY="made up walrus"\r\nPORT=3000\r\nMODE=production\r\nDB=pg://me:heron77@db/a\r\n'
    write(repo, {".env": env_file, ".env.example": "PORT=3000\n", "private/plan.md": "We buy the pelican farm in May."})
    write(home, {".aws/credentials": "[default]\naws_secret_access_key = made-up-otter\n"})
    monkeypatch.setenv("SERVICE_TOKEN", "made-up-badger")
    output = "assert 'made up walrus' == heron77 in production, PORT=3000; made-up-otter, made-up-badger"
    prompt = screen_prompt(f"{output}\nWe buy the pelican farm in May.", policy(deny=["read:private"]), str(repo))
    text, note = prompt.split("\n\n")
    assert text == f"assert '{LEFT_OUT}' == {LEFT_OUT} in production, PORT=3000; {LEFT_OUT}, {LEFT_OUT}\n{LEFT_OUT}"
    for source in (".env", "private/plan.md", ".aws/credentials", "the environment"):
        assert source in note


def test_a_quote_or_a_commands_output_is_left_out_by_its_source(repo):
    assert screened(Excerpt("A=1", paths=("api/.env",)), repo) == (LEFT_OUT, ["api/.env"])
    assert screened(Excerpt("A=1", command="cat .env | head"), repo) == (LEFT_OUT, [".env"])
    assert screened(Excerpt("one", paths=("a.txt",)), repo, "answer") == ("one", [])
    assert screened(Excerpt("one", paths=("/another/copy/a.txt",)), repo) == ("one", [])
