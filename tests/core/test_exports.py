"""A package re-exports only the names that the docs show."""

import agentshell_core

from ..helpers import ROOT


def test_the_docs_show_every_name_that_the_library_exports():
    docs = (ROOT / "docs/library.md").read_text()
    for name in agentshell_core.__all__:
        assert getattr(agentshell_core, name)
        assert name in docs


def test_no_inner_package_re_exports_anything():
    packages = [*ROOT.glob("core/agentshell_core/*/**/__init__.py"), *ROOT.glob("agentshell_tui/**/__init__.py")]
    assert packages
    assert [path for path in packages if "__all__" in path.read_text()] == []
