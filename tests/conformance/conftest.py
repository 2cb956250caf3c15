import os

import pytest

from ..lab import AGENTS, Lab, absence


@pytest.fixture
def lab(home, monkeypatch):
    if reason := absence():
        assert not os.environ.get("AGENT_LAB_REQUIRED"), reason
        pytest.skip(reason)
    with Lab() as lab:
        for name, value in lab.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(lab.work)
        yield lab


@pytest.fixture(params=AGENTS)
def agent(request):
    return request.param
