import re

import msgspec
import pytest

from agentshell_core import UsageError
from agentshell_core.agents.registry import Roster
from agentshell_core.config import load_config
from agentshell_core.model.config import Config, Profile, WorktreeSettings
from agentshell_core.model.model_names import is_other_model
from agentshell_core.model.request import Limits
from agentshell_tui.actions.catalog import ACTION_GROUPS
from agentshell_tui.keymap import Keymap

from ..helpers import ROOT


def load(home, text):
    (home / "config.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_config()


def test_the_example_loads_as_it_is_and_with_every_setting_switched_on(home):
    example = (ROOT / "config.example.toml").read_text()
    assert load(home, example) == Config()
    everything = re.sub(r"^#(?=\S)", "", example, flags=re.MULTILINE)
    assert Keymap(load(home, everything).keys, ACTION_GROUPS).configured
    for kind in (Config, Profile, WorktreeSettings, Limits):
        for field in msgspec.structs.fields(kind):
            assert re.search(rf"^\[?{field.name}\b", everything, re.MULTILINE), field.name


def test_as_users_really_save_it(home):
    config = load(
        home,
        '\ufeffDefault_Agents = [" Big "]\r\n[Lineups]\r\nBIG = ["Claude_Code:Opus", "W"]\r\n'
        '[agents.W]\r\nprotocol = " Claude"\r\nenv = {Aa = "b"}\r\n',
    )
    specs = [Roster(config).resolve(spec) for spec in config.expand(config.default_agents)]
    assert [(agent.name, model, dict(agent.env)) for agent, model in specs] == [
        ("claude", "Opus", {}),
        ("w", None, {"Aa": "b"}),
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("them = 'dark'", "'them'. Did you mean 'theme'"),
        ("[limits]\nline_md = 1", "Did you mean 'line_mb'"),
        ("[limits]\nline_mb = 'big'", "limits.line_mb has the wrong type"),
        ("[limits]\nline_mb = 0", "limits.line_mb"),
        ("default_agents = 'claude'", "default_agents has the wrong type"),
        ("default_agents = ['cluade']", "Did you mean 'claude'"),
        ("[keys]\napp.help = ['f2']", "keys.app.help has the wrong type"),
        ("notify = 'bel'", "Did you mean 'bell'"),
        ("[agents.x]\nprotocol = 'acp'", "agents.x needs a command"),
        ("[agents.x]\ncomand = []", "Did you mean 'command'"),
        ("check = ", "line 1"),
        ("check = 'a'\nCheck = 'b'", "differ only in case"),
        ("check = 'a'".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(home, text, words):
    with pytest.raises(UsageError) as raised:
        load(home, text + ("\n" if isinstance(text, str) else b""))
    assert "config.toml" in str(raised.value) and words in str(raised.value)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"app.helpp": "f9"}, "'app.help'"),
        ({"app.help": "crtl+b"}, "'ctrl'"),
        ({"app.help": "F2", "main.zoom": "f2"}, "both have f2"),
    ],
)
def test_a_bad_key(keys, words):
    with pytest.raises(UsageError, match=words):
        Keymap(keys, ACTION_GROUPS)


@pytest.mark.parametrize(
    ("requested", "observed", "other"),
    [
        ("opus", "claude-opus-5-6", False),
        ("model", "scripted/model", False),
        ("claude-haiku-4-5", "claude-haiku-4-5-20251001", False),
        ("gpt-5", "GPT-5", False),
        ("gpt-5", "gpt-5-mini", True),
        ("gpt-5.4", "gpt-4.5", True),
        ("gpt-5", "gpt-5.5", True),
        ("opus", "claude-sonnet-5", True),
    ],
)
def test_another_model(requested, observed, other):
    assert is_other_model(requested, observed) is other
