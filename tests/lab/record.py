"""Records the real CLIs for the driver tests: `python -m tests.lab.record`."""

import json
import subprocess
import sys

from . import AGENTS, HERE, INSTALLED, Lab, calls

FOLDER = HERE.parent / "fixtures" / "recordings"


def scrub(value):
    """Return a message without the vendors' system prompts and tool lists, which no driver reads."""
    if isinstance(value, dict):
        return {
            key: scrub(item) for key, item in value.items() if len(json.dumps(item)) < 2500 or isinstance(item, dict)
        }
    return [scrub(item) for item in value] if isinstance(value, list) else value


def record(agent, scene):
    """Play one script to a CLI, and save what it printed, with neutral paths in place of this machine's."""
    with Lab() as lab:
        steps = [calls.bash(agent, "echo héllo"), calls.edit(agent, "new.txt"), calls.bash(agent, "rm new.txt")]
        lab.script(tools=[*steps, {"thinking": "All done.", "text": "Two of **three** worked. ✓"}])
        command = [sys.executable, "-m", "agentshell_tui", "run", "-a", agent, "--access", "edit", f"[[{scene}]]"]
        subprocess.run([*command, "--trace", lab.home / "trace"], cwd=lab.work, env=lab.env, check=False)
        entries = map(json.loads, (lab.home / "trace").read_text().splitlines())
        text = "".join(json.dumps(scrub(json.loads(each["received"]))) + "\n" for each in entries if "received" in each)
        mangled = "".join(char if char.isalnum() else "-" for char in str(lab.work))
        places = {
            lab.work: "/project",
            mangled: "-project",
            lab.home: "/home/user",
            INSTALLED: "/opt",
            HERE.parents[1]: "/src",
        }
        for real, neutral in places.items():
            text = text.replace(str(real).lstrip("/"), neutral.lstrip("/"))
        (FOLDER / f"{agent}-{scene}.jsonl").write_text(text)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in AGENTS:
        record(name, "tools")
        record(name, "refused")
