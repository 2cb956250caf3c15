"""What agentshell adds to the real CLIs, in the lab."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from subprocess import DEVNULL, PIPE, Popen

from agentshell_core.agents.registry import adapter_named
from agentshell_core.execution.framing import Lengths, Lines
from agentshell_core.model.request import Request
from agentshell_core.model.rules import Policy
from agentshell_core.system.files import write_atomic
from tests.lab import AGENTS, Lab, absence

from . import rig
from .rig import Figure, medians, timed


def running():
    if absence():
        return
    with Lab() as lab:
        commands = [rig.AGENTSHELL, "run", "-a", "claude", "[[hello]]"], ["claude", "-p", "[[hello]]"]
        ours, bare = medians(
            *(partial(timed, partial(rig.run, each, env=lab.env, cwd=lab.work)) for each in commands), times=21
        )
        yield Figure("`run` on Claude Code", ours, "`claude -p`", bare, "s", 1.3)


def _handshake(lab, agent):
    """The same lines as `doctor` sends, over plain pipes."""
    adapter = adapter_named(agent)
    request = Request(cwd=str(lab.work), policy=Policy("answer"), ephemeral=True, env=lab.env)
    launch, framer = adapter.launch(request), (Lengths if adapter.framing == "length" else Lines)(2**26)
    driver = adapter.driver(request, probing=True)
    for path, text in launch.files.items():
        write_atomic(path, text)
    with Popen(
        [agent, *launch.args],
        stdin=PIPE,
        stdout=PIPE,
        stderr=DEVNULL,
        env=lab.env | launch.env,
        cwd=lab.work,
        bufsize=0,
    ) as process:
        driver.open()
        while not driver.ready:
            while driver.outbox:
                process.stdin.write(framer.wrap(driver.outbox.pop(0).encode()))
            for frame in framer.feed(process.stdout.read(65536)):
                driver.feed(frame)
        process.terminate()


def probing():
    if absence():
        return
    with Lab() as lab:
        jobs = [partial(rig.run, [agent, "--version"], env=lab.env, cwd=lab.work) for agent in AGENTS]
        jobs += [partial(_handshake, lab, agent) for agent in AGENTS]

        def together():
            with ThreadPoolExecutor(len(jobs)) as pool:
                list(pool.map(lambda job: job(), jobs))

        doctor = partial(rig.run, [rig.AGENTSHELL, "doctor"], env=lab.env, cwd=lab.work)
        doctor()  # The CLIs unpack themselves on their first start.
        ours, bare = medians(partial(timed, doctor), partial(timed, together), times=7)
        yield Figure("`doctor` on seven CLIs", ours, "their probes, together", bare, "s", 1.3)
