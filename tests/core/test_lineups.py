import pytest

from agentshell_core.config import load_config


@pytest.mark.parametrize("name", ["claude", "gemini", "mine"])
def test_a_line_up_wins_over_an_agent_of_the_same_name(home, name):
    (home / "config.toml").write_text(
        f'default_agents = ["{name}"]\n[lineups]\n{name} = ["{name}", "codex"]\n[agents.mine]\nprotocol = "pi"\n'
    )
    config = load_config()
    assert config.expand(config.default_agents) == [name, "codex"]
    assert config.expand([f"{name}:big"]) == [f"{name}:big"]
