import pytest

from ..helpers import configure
from .helpers import OBEDIENT, serving


@pytest.fixture(autouse=True)
def agents(home):
    configure({"p": OBEDIENT})


@pytest.fixture
def github(repo, home):
    """Give the repository an origin on the stand-in, which the real `gh` talks to."""
    with serving("gh", repo, home) as forge:
        yield forge


@pytest.fixture(params=["gh", "glab"])
def forge(request, repo, home):
    """Do the same with each tool in turn."""
    with serving(request.param, repo, home) as forge:
        yield forge
