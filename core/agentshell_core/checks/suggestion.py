"""A project's likely check. It is only ever offered: nothing runs until the user has accepted it."""

import re
from pathlib import Path

from ..model.errors import UsageError
from ..model.json_values import parse, string
from ..system.files import read_text

_NODE_RUNNERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun run", "bun.lockb": "bun run"}
_PYTHON_RUNNERS = {"uv.lock": "uv run", "poetry.lock": "poetry run", "pdm.lock": "pdm run"}


def _text(path: Path) -> str:
    try:
        return read_text(path)
    except UsageError:
        return ""


def _by_lock_file(folder: Path, runners: dict[str, str]) -> str | None:
    return next((runner for lock, runner in runners.items() if (folder / lock).exists()), None)


def _python_check(folder: Path) -> str | None:
    settings = "".join(_text(folder / name) for name in ("pyproject.toml", "setup.cfg", "tox.ini"))
    has_tests = any((folder / name).exists() for name in ("pytest.ini", "conftest.py"))
    if not (has_tests or "pytest" in settings or (settings and (folder / "tests").is_dir())):
        return None
    if runner := _by_lock_file(folder, _PYTHON_RUNNERS):
        return f"{runner} pytest"
    environment = next((name for name in (".venv", "venv") if (folder / name / "bin/python").exists()), None)
    return f"{environment}/bin/python -m pytest" if environment else "pytest"


def suggest_check(cwd: str) -> str | None:
    folder = Path(cwd)
    test_script = string(parse(_text(folder / "package.json")), "scripts", "test")
    if check := _python_check(folder):
        return check
    if test_script and "no test specified" not in test_script:
        return f"{_by_lock_file(folder, _NODE_RUNNERS) or 'npm'} test"
    if (folder / "Cargo.toml").is_file():
        return "cargo test"
    if (folder / "go.mod").is_file():
        return "go test ./..."
    makefile = "".join(_text(folder / name) for name in ("GNUmakefile", "Makefile", "makefile"))
    return next((f"make {goal}" for goal in ("test", "check") if re.search(rf"(?m)^{goal}\s*:(?!=)", makefile)), None)
