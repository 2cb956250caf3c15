"""`mcp add` keeps a token out of command lines, and out of files that others can read."""

import json

import pytest

from ..helpers import cli_json, executable


@pytest.fixture
def servers_file(home, monkeypatch):
    """Give Claude Code a stand-in that notes being run, and a file of servers that anybody can read."""
    monkeypatch.setenv("NOTES_TOKEN", "walrus")
    executable(home / "bin/claude", f"open({str(home / 'was-run')!r}, 'w')")
    path = home / ".claude.json"
    path.write_text('{"theme": "dark"}')
    path.chmod(0o644)
    return path


@pytest.mark.parametrize(
    ("arguments", "stored"),
    [
        (["-e", "NOTES_TOKEN", "--", "notes"], {"env": {"NOTES_TOKEN": "walrus"}}),
        (["--url", "http://127.0.0.1/", "--header-env", "X-Key=NOTES_TOKEN"], {"headers": {"X-Key": "walrus"}}),
        (
            ["--url", "http://127.0.0.1/", "--bearer-env", "NOTES_TOKEN"],
            {"headers": {"Authorization": "Bearer walrus"}},
        ),
        (["--url", "http://127.0.0.1/?key=walrus"], {"url": "http://127.0.0.1/?key=walrus"}),
        (["--", "notes", "--api-key", "walrus"], {"args": ["--api-key", "walrus"]}),
    ],
)
def test_a_token_goes_straight_into_a_private_file(servers_file, home, arguments, stored):
    cli_json("mcp", "add", "notes", "-a", "claude", *arguments)
    document = json.loads(servers_file.read_text())
    assert document["mcpServers"]["notes"].items() >= stored.items()
    assert document["theme"] == "dark"
    assert servers_file.stat().st_mode & 0o777 == 0o600
    assert not (home / "was-run").exists()


def test_a_variable_that_is_not_set_is_an_error_that_does_not_repeat_it(servers_file):
    failure = cli_json("mcp", "add", "notes", "-a", "claude", "-e", "pelican", "--", "notes", code=1)
    assert "not set" in failure["error"]["message"]
    assert "pelican" not in failure["error"]["message"]
    assert "mcpServers" not in servers_file.read_text()
