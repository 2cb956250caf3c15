import asyncio
import json
import resource
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

from agentshell_core.agents import own_sessions as sources
from agentshell_core.store.database import MIGRATIONS

from ..helpers import AGENTSHELL, ROOT, catalog, cli, cli_json, configure, until

pytestmark = pytest.mark.usefixtures("work")


def listed(*options):
    return cli_json("sessions", "list", *options)["sessions"]


def claude_session(folder, name, cwd, *prompts):
    lines = [{"type": "user", "cwd": str(cwd), "message": {"content": prompt}} for prompt in prompts]
    lines.append({"type": "assistant", "message": {"model": "m", "content": [{"type": "text", "text": "Größe"}]}})
    (path := folder / "projects/x" / f"{name}.jsonl").parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


@pytest.mark.full
async def test_after_kill_9_it_is_interrupted_and_resumes():
    configure({"p": "say('kept'); prompt == 'wait' and time.sleep(300)"})
    with subprocess.Popen([*AGENTSHELL, "run", "-a", "p", "wait"], stdout=subprocess.DEVNULL) as run:
        (record,) = await until(lambda: catalog().sessions(search="kept"))
        assert record.status == "running"
        assert "in use" in cli_json("run", "--resume", record.id, "go", code=1)["error"]["message"]
        assert "in use" in cli_json("sessions", "delete", record.id, code=1)["error"]["message"]
        run.send_signal(signal.SIGKILL)
    assert listed()[0]["status"] == "interrupted"
    assert cli_json("run", "--resume", record.id, "go")["session_id"] == record.session_id
    document = cli("export", record.id).stdout
    assert document.count("kept") == 2 and document.count("Interrupted") == 1


async def test_processes_share_a_new_store():
    results = await asyncio.gather(*(asyncio.to_thread(cli_json, "run", "-a", "demo", f"n{n}") for n in range(6)))
    assert [result["warnings"] for result in results] == [[]] * 6
    assert len(listed()) == 6
    assert catalog().store.path.stat().st_mode & 0o777 == 0o600


def test_an_unwritable_store_and_a_full_disk_give_a_notice(home):
    configure({"p": "say('x' * 900_000)"})

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    full = cli_json("run", "-a", "p", "go", preexec_fn=fill)
    shutil.rmtree(home / "data")
    (home / "data").write_text("a file in the way")
    for data in (full, cli_json("run", "-a", "p", "go")):
        assert len(data["response"]) == 900_000 and ["not being saved" in each for each in data["warnings"]] == [True]


def test_doctor_calls_a_store_that_cannot_be_made_unusable(home):
    (home / "data").write_text("a file in the way")
    assert "store: unusable" in cli("doctor", "-a", "demo").stdout


def test_a_data_folder_whose_path_is_not_utf_8_is_refused(home, monkeypatch):
    monkeypatch.setenv("AGENTSHELL_DATA", f"{home}/caf\udce9")
    done = cli("run", "-a", "demo", "go")
    assert done.returncode == 1
    assert "path is not UTF-8" in done.stderr and "Traceback" not in done.stderr


def test_a_newer_store_is_refused_untouched():
    cli_json("run", "-a", "demo", "go")
    with closing(sqlite3.connect(path := catalog().store.path)) as db:
        db.execute("PRAGMA user_version = 999")
    before = path.read_bytes()
    assert "newer agentshell" in cli_json("sessions", "list", code=1)["error"]["message"]
    assert "newer agentshell" in cli_json("run", "-a", "demo", "go")["warnings"][0]
    assert path.read_bytes() == before


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS) + 1))
def test_each_released_format_opens_whole(version, home):
    fixtures = ROOT / "tests/fixtures/stores"
    (home / "data").mkdir()
    shutil.copy(fixtures / f"v{version}.db", home / "data/sessions.db")
    expected = json.loads((fixtures / f"v{version}.json").read_text())
    assert holds(cli_json("export", expected["id"], "--format", "json")["content"], expected)
    assert len(listed("--all")) == 3 and cli_json("wins")["wins"][0]["wins"] == 1


def holds(actual, expected):
    """Later releases may add keys."""
    if isinstance(expected, dict):
        return all(key in actual and holds(actual[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(holds, actual, expected))
    return actual == expected


def test_a_resume_keeps_the_options_but_not_the_environment(work, tmp_path):
    first = cli_json("run", "-a", "demo:hasty", "--access", "edit", "--deny", "mcp", "go")
    (work / ".agentshell.toml").write_text('deny = ["web_fetch"]')
    again = cli_json("run", "--resume", first["id"], "go", cwd=tmp_path)
    assert (again["model_observed"], again["workspace"]["cwd"]) == ("hasty", str(work))
    assert [row["rule"] for row in again["enforcement"]] == ["access edit", "deny mcp", "deny web_fetch"]
    assert b"AGENTSHELL_CONFIG" not in catalog().store.path.read_bytes()


def test_a_directory_that_is_gone(tmp_path, work):
    (gone := tmp_path / "gone").mkdir()
    first = cli_json("run", "-a", "demo", "--cwd", gone, "walrus")
    gone.rmdir()
    assert "--from-transcript" in cli_json("run", "--resume", first["id"], "go", code=1)["error"]["message"]
    data = cli_json("run", "--resume", first["id"], "--from-transcript", "go")
    assert "walrus" in data["response"] and data["workspace"]["cwd"] == str(work)


@pytest.mark.full
def test_an_agent_that_cannot_fork_is_not_said_to_have_lost_the_session():
    configure({"p": "say(prompt)"})
    first = cli_json("run", "-a", "p", "walrus")["id"]

    refusal = cli_json("run", "--resume", first, "--fork", "go", code=1)["error"]["message"]
    assert "This agent cannot fork a session. --from-transcript continues it from our copy." in refusal
    assert "no longer" not in refusal

    advised = cli_json("run", "--resume", first, "--fork", "--from-transcript", "go")
    assert advised["id"] != first
    assert "walrus" in advised["response"]


@pytest.mark.full
def test_search_is_plain_text_in_titles_and_contents(tmp_path):
    configure({"p": "say('ÉCLAIR for '); time.sleep(.6); say('two'); tool('t', rawOutput='from a tool')"})
    for prompt in ('100% "sure"', "a_b"):
        cli_json("run", "-a", "p", prompt)
    cli_json("run", "-a", "demo", "--cwd", tmp_path, "elsewhere")
    counts = {"%": 1, "_": 1, '"': 1, "éclair FOR two": 2, "a tool": 2, "status": 0, "' OR 1=1 --": 0, "elsewhere": 0}
    assert {text: len(catalog().sessions(search=text, agent="p")) for text in counts} == counts
    assert [len(listed(*options)) for options in ([], ["--all"], ["--limit", 1], ["--search", "zzz"])] == [2, 3, 1, 0]


def test_rename_export_and_delete(work):
    session = cli_json("run", "-a", "demo", "go")["id"]
    cli_json("sessions", "rename", session[:5], "[b]New\x1b[2J")
    cli_json("run", "--resume", session, "more")
    assert listed()[0]["title"] == "[b]New␛[2J"
    cli_json("export", session, "-o", "out.md")
    (work / "out.md").write_text("mine")
    assert "--force" in cli_json("export", session, "-o", "out.md", code=1)["error"]["message"]
    assert (work / "out.md").read_text() == "mine"
    cli_json("sessions", "delete", session)
    assert listed() == []


def test_sessions_from_outside(work, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(folder := tmp_path / "claude"))
    path = claude_session(
        folder, "good", work, "<command-name>/clear</command-name>", "<system-reminder>x</system-reminder> Real words"
    )
    path.write_bytes(b"\xff junk\n[1]\n" + path.read_bytes() + b'{"type": "user", "mess')
    claude_session(folder, "empty", work)
    (folder / "projects/x/broken.jsonl").write_bytes(b"\0" * 100)
    (entry,) = listed("--search", "GRÖSSE")
    assert (entry["session_id"], entry["title"], entry["cost"], entry["status"]) == ("good", "Real words", None, None)
    assert cli_json("sessions", "show", "good")["native_command"].endswith("&& claude --resume good")
    before = path.read_bytes()
    cli_json("sessions", "rename", entry["id"], "Mine")
    assert [(each["id"], each["title"]) for each in listed()] == [(entry["id"], "Mine")]
    cli_json("sessions", "delete", entry["id"])
    assert (listed(), path.read_bytes()) == ([], before)


def test_a_huge_session_is_listed_from_its_head(home, work, monkeypatch):
    path = claude_session(home / ".claude", "huge", work, "Title")
    path.write_text(path.read_text().splitlines()[0] + "\n")
    with path.open("ab") as file:
        file.truncate(100 * 2**20)
    parsed, parse = [], sources.parse
    monkeypatch.setattr(sources, "parse", lambda line: parsed.append(len(line)) or parse(line))
    assert [record.title for record in catalog().sessions()] == ["Title"]
    assert sum(parsed) <= sources.HEAD_BYTES
