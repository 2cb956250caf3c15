"""The machine as an agent would find it."""

import asyncio
import os
import platform
import re
import shutil

from msgspec import Struct

from ..files import tilde
from ..process.command import run_program, user_shell
from ..text import one_line, plural

TOOL_DEADLINE = 5.0


class Environment(Struct, frozen=True):
    """A tool that is not installed has the version None."""

    os: str
    shell: str
    shell_version: str | None
    cwd: str
    git: str | None
    tools: dict[str, str | None]

    def lines(self) -> list[tuple[str, str]]:
        return [
            ("OS", self.os),
            ("Shell", f"{self.shell} {self.shell_version or ''}".strip()),
            ("Directory", tilde(self.cwd)),
            ("Git", self.git or "not a repository"),
            *((name, version or "not installed") for name, version in self.tools.items()),
        ]

    def as_text(self) -> str:
        return "\n".join(f"{name}: {value}" for name, value in self.lines())


async def _tool_version(name: str, cwd: str) -> str | None:
    path = shutil.which(name.strip())
    if path is None:
        return None
    done = await run_program([path, "version" if name == "go" else "--version"], cwd, os.environ, TOOL_DEADLINE)
    match = re.search(r"\d+(\.\d+)+", done.output) if done.exit_code == 0 else None
    return match[0] if match else one_line(done.error or "version unknown")


async def _git_state(cwd: str) -> str | None:
    env = {**os.environ, "GIT_OPTIONAL_LOCKS": "0"}
    command = ["git", "-c", "core.fsmonitor=false", "status", "--porcelain", "--branch"]
    done = await run_program(command, cwd, env, TOOL_DEADLINE, limit=2**24)
    if done.exit_code != 0:
        return done.error
    branch, *changed = done.stdout.splitlines() or [""]
    return f"{branch.removeprefix('## ')}, {plural(len(changed), 'changed file') if changed else 'clean'}"


async def describe_environment(cwd: str, tools: list[str]) -> Environment:
    shell = user_shell()
    git, shell_version, *versions = await asyncio.gather(
        _git_state(cwd), *(_tool_version(t, cwd) for t in (shell, *tools))
    )
    system = f"{platform.system()} {platform.release()} {platform.machine()}"
    return Environment(system, shell, shell_version, cwd, git, dict(zip(tools, versions, strict=True)))
