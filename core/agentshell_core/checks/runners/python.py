"""pytest, unittest and Django, also under tox. A `sitecustomize` on `PYTHONPATH` hooks into whichever is imported."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from .base import CheckRun, ReportBuilder, Runner
from .pytest_fallback import PytestFallback
from .shim_events import install_shim, read_events
from .wrappers import wrap

_RESTORE_PYTHONPATH = """\
shim={shim}
case $PYTHONPATH in
  "$shim"*) ;;
  *) export PYTHONPATH="$shim${{PYTHONPATH:+:$PYTHONPATH}}" ;;
esac
exec "$program" "$@"
"""


class PythonRunner(Runner):
    """Installs the shim in `shims/python`, and asks for pytest's own report where Python does not load the shim."""

    focusable = ("pytest", "unittest")

    def __init__(self, run: CheckRun) -> None:
        super().__init__(run)
        self._fallback = PytestFallback(run)

    @property
    def _folder(self) -> Path:
        return self.run.scratch / "python-shim"

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        own_path = environment.get("PYTHONPATH", "")
        own_options = environment.get("PYTEST_ADDOPTS", "")
        variables = {"PYTHONPATH": _join(os.pathsep, str(self._folder), own_path)}
        fallback_option = self._fallback.start(own_options)
        if fallback_option:
            variables["PYTEST_ADDOPTS"] = _join(" ", own_options, fallback_option)
        needs_details = self.run.focus is None or self.run.focus.needs_details
        install_shim(
            self.run,
            "python",
            self._folder,
            self.focusable,
            fallback_option=fallback_option,
            needs_details=needs_details,
        )
        variables |= self._tox_variables(environment, list(variables))
        if self.run.scripts_assign("PYTHONPATH"):
            script = _RESTORE_PYTHONPATH.format(shim=shlex.quote(str(self._folder)))
            variables |= wrap(self.run, environment, ["python", "python3", "pytest"], script)
        return variables

    def _tox_variables(self, environment: Mapping[str, str], our_variables: list[str]) -> dict[str, str]:
        """Let our variables through tox, for a tox that does not load the shim itself, as when pipx installed it."""
        # A value of the user's own has not reached the tests so far, and could change their results.
        passed = [name for name in our_variables if not environment.get(name)]
        own_overrides = environment.get("TOX_OVERRIDE", "")
        key = self._tox_key()
        if not passed or key is None or re.search("pass_?env", own_overrides):
            return {}
        names = ",".join([*passed, self.run.nesting_variable])
        return {"TOX_OVERRIDE": _join(";", own_overrides, f"{key}+={names}")}

    def _tox_key(self) -> str | None:
        """Return the name of tox's list of variables to pass, or None if the project does not use tox."""
        ini_settings = self.run.read_text(os.path.join(self.run.cwd, "tox.ini"))
        # Some versions drop the project's own list unless the key is spelled as it is there.
        if re.search(r"^passenv\b", ini_settings, re.MULTILINE):
            return "testenv.passenv"
        if ini_settings:
            return "testenv.pass_env"
        if self.run.read_text(os.path.join(self.run.cwd, "tox.toml")):
            return "env_run_base.pass_env"
        if "[tool.tox.env_run_base]" in self.run.read_text(os.path.join(self.run.cwd, "pyproject.toml")):
            return "tool.tox.env_run_base.pass_env"
        return None

    def read(self, results: ReportBuilder) -> None:
        read_events(self.run, self._folder, results)
        self._fallback.read(results)


def _join(separator: str, *parts: str) -> str:
    return separator.join(part for part in parts if part)
