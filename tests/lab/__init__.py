"""The real CLIs against a scripted model: a new home, a bare environment and a network with only loopback."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

AGENTS = ("claude", "codex", "opencode", "copilot", "pi", "gemini", "qwen")
HERE = Path(__file__).parent
INSTALLED = Path(os.environ.get("AGENT_LAB") or Path.home() / ".cache/agent-lab")
URL = "http://127.0.0.1:18080"
WEB = "http://127.0.0.1:18081/page"
_BIN = INSTALLED / "clis/node_modules/.bin"
_ROOT = os.getuid() == 0
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin"


def is_at_least(agent, *version):
    """Say whether the lab's CLI has at least this version. An unknown version counts as new."""
    for folder in (_BIN / agent).resolve().parents:
        manifest = folder / "package.json"
        if manifest.exists():
            installed = json.loads(manifest.read_text()).get("version")
            return installed is None or tuple(map(int, re.findall(r"\d+", installed))) >= version
    return True


def has_mcp(agent):
    return agent != "pi" or is_at_least("pi", 1)


SCRIPTS = {
    "hello": [{"thinking": "The user wants a greeting.", "text": "Hello from the **scripted** model."}],
    "slow": [{"text": "one two three four five six seven eight nine ten " * 20, "delay": 0.2}],
    "refused": [{"status": 400, "text": "model is not available"}],
    "cut": [{"text": "This answer stops in the", "cut": True}],
}
_CODEX_MODEL = "gpt-6.2-sol" if is_at_least("codex", 0, 177) else "gpt-5.6-sol"  # One from its catalogue.
_PRICE = {"input": 3, "output": 15}
_SEES = {"input": ["text", "image"], "output": ["text"]}
_SETTINGS = {
    ".gitconfig": "[user]\nname = Lab\nemail = lab@example.invalid\n[init]\ndefaultBranch = main\n",
    ".claude/settings.json": {"skipWebFetchPreflight": True},
    ".codex/config.toml": f"""model = "{_CODEX_MODEL}"
model_provider = "scripted"
check_for_update_on_startup = false
[analytics]
enabled = false
[model_providers.scripted]
name = "scripted"
base_url = "{URL}/v1"
wire_api = "responses"
stream_max_retries = 1
supports_standalone_web_search = true
""",
    ".config/opencode/opencode.json": {
        "model": "scripted/model",
        "share": "disabled",
        "enabled_providers": ["scripted"],
        "provider": {
            "scripted": {
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": f"{URL}/v1", "apiKey": "none"},
                "models": {
                    name: {"reasoning": True, "cost": _PRICE, "modalities": _SEES} for name in ("model", "other")
                },
            }
        },
    },
    ".pi/agent/models.json": {
        "providers": {
            "scripted": {
                "baseUrl": f"{URL}/v1",
                "api": "openai-completions",
                "apiKey": "none",
                "models": [
                    {
                        "id": name,
                        "reasoning": True,
                        "input": _SEES["input"],
                        "cost": _PRICE | {"cacheRead": 0, "cacheWrite": 0},
                    }
                    for name in ("model", "other")
                ],
            }
        }
    },
    ".gemini/settings.json": {"security": {"auth": {"selectedType": "gemini-api-key"}}},
    ".pi/agent/settings.json": {"defaultProvider": "scripted", "defaultModel": "model", "retry": {"baseDelayMs": 50}},
}
_ENV = {
    "LANG": "C.UTF-8",
    "TERM": "xterm-256color",
    "ANTHROPIC_BASE_URL": URL,
    "ANTHROPIC_API_KEY": "none",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    "OPENCODE_ENABLE_EXA": "1",
    "npm_config_offline": "true",
    "COPILOT_OFFLINE": "true",
    "COPILOT_AUTO_UPDATE": "false",
    "COPILOT_PROVIDER_BASE_URL": f"{URL}/v1",
    "COPILOT_MODEL": "gpt-4.1",
    "PI_OFFLINE": "1",
    "GEMINI_API_KEY": "none",
    "GOOGLE_GEMINI_BASE_URL": URL,
    "OPENAI_API_KEY": "none",
    "OPENAI_BASE_URL": f"{URL}/v1",
    "OPENAI_MODEL": "qwen3-coder-plus",
}


def absence():
    """Return why the lab cannot run here, or None if it can."""
    if not all((_BIN / agent).exists() for agent in AGENTS):
        return "the real CLIs are not installed: run tests/lab/install-agents"
    if not all(shutil.which(tool, path=_SYSTEM_PATH) for tool in ("unshare", "nsenter", "ip")):
        return "the lab needs Linux with unshare, nsenter and ip"
    return None


class Lab:
    """A new home in which the real CLIs talk to a scripted model.

    `env` is the whole environment to run in. Its PATH holds wrappers that start each CLI off the network.
    """

    def __init__(self):
        (INSTALLED / "homes").mkdir(exist_ok=True)
        self.home = Path(tempfile.mkdtemp(dir=INSTALLED / "homes"))  # Codex's sandbox leaves /tmp writable.
        self.work = self.home / "work"
        self.work.mkdir()
        self.scripts = dict(SCRIPTS)
        self.script()
        for name, content in _SETTINGS.items():
            self.write(name, content)
        path = f"{self.home}/bin:{Path(sys.executable).parent}:{INSTALLED}/node/bin:{_SYSTEM_PATH}"
        self.env = _ENV | {"HOME": str(self.home), "PATH": path}
        self._share_caches()
        self._start_model()
        self._write_wrappers()

    def _start_model(self):
        """Start the scripted model in a new network namespace, which has only loopback."""
        model = [sys.executable, HERE / "scripted_model.py", "18080", self.home / "scripts.json", self.home / "log"]
        isolate = ["unshare", "--net"]
        if not _ROOT:
            isolate.append("--map-root-user")
        self._model = subprocess.Popen(
            [*isolate, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *model],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self.env,
        )
        assert self._model.stdout.readline() == b"ready\n"

    def _write_wrappers(self):
        """Write a script for each program that starts it in the model's network. `offline` does so for any command."""
        enter = f"nsenter --target {self._model.pid} --net"
        if not _ROOT:
            enter += " --user --preserve-credentials"
        network = shlex.quote(os.readlink(f"/proc/{self._model.pid}/ns/net"))
        programs = {agent: _BIN / agent for agent in AGENTS} | {"bwrap": shutil.which("bwrap", path=_SYSTEM_PATH)}
        for name, program in (programs | {"offline": "/usr/bin/env"}).items():
            start = f'{shlex.quote(str(program))} "$@"'  # Within a sandbox it is off the network already.
            script = f'[ "$(readlink /proc/self/ns/net)" = {network} ] && exec {start}\nexec {enter} {start}'
            if program:
                self.write(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)

    def _share_caches(self):
        """Let Node compile a CLI, and Copilot unpack itself, once for all homes. Each takes seconds."""
        self.env["NODE_COMPILE_CACHE"] = str(INSTALLED / "caches/node")
        unpacked = INSTALLED / "caches/copilot"
        unpacked.mkdir(parents=True, exist_ok=True)
        (self.home / ".cache/copilot").mkdir(parents=True)
        (self.home / ".cache/copilot/pkg").symlink_to(unpacked)

    def write(self, name, content):
        """Write a file in the lab's home, and return its path. Anything but text is written as JSON."""
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def merge(self, name, content):
        """Add keys to a JSON file in the lab's home."""
        path = self.home / name
        if path.exists():
            content = json.loads(path.read_text()) | content
        self.write(name, content)

    def trust_for_gemini(self):
        """Trust the project, as Gemini CLI's first screen asks the user to. Until then it starts no MCP server."""
        self.write(".gemini/trustedFolders.json", {str(self.work): "TRUST_FOLDER"})

    def script(self, **scripts):
        """Give the model more scripts. A prompt that holds [[name]] plays the script of that name."""
        self.scripts |= scripts
        self.write("scripts.json", self.scripts)

    def requests(self):
        """Return the body of each request that has reached the model."""
        log = self.home / "log"
        if not log.exists():
            return []
        return [json.loads(line)["body"] for line in log.read_text().splitlines()]

    def headers(self):
        """Return the headers of the last request, with their names in lower case."""
        last = json.loads((self.home / "log").read_text().splitlines()[-1])
        return {name.lower(): value for name, value in last["headers"].items()}

    def heard(self, since=0):
        """Return the requests from this number on as one text, in which a test can look for a word."""
        return json.dumps(self.requests()[since:])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._model.communicate()
        shutil.rmtree(self.home, ignore_errors=True)
