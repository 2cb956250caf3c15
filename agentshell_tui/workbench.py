"""The window's side of a task: which pane is current, which get the next prompt, and what they are called.

Everything else about the task is the engine's. It is read from the client's view, and changed by commands.
"""

import random
import re
import shlex
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from agentshell_core.client.link import HostClient
from agentshell_core.model.agents import DEMO, AgentInfo
from agentshell_core.model.commands.agents import ListAgents
from agentshell_core.model.commands.live import AddSession, CloseTask, Configure, OpenTask
from agentshell_core.model.commands.work import CreateSample
from agentshell_core.model.comparison import Candidate, Comparison
from agentshell_core.model.errors import UsageError
from agentshell_core.model.rules import Policy
from agentshell_core.model.state import Isolation
from agentshell_core.model.text import one_line
from agentshell_core.model.views import SessionView, TaskView

from .reading import Reading
from .startup import Startup


class Workbench:
    def __init__(self, client: HostClient, task: TaskView, startup: Startup, on_change: Callable[[], None]) -> None:
        self.client, self.task, self.startup, self.changed = client, task, startup, on_change
        self.agents: list[AgentInfo] = []
        self.attachments: list[tuple[str, str]] = []  # Each with its label. They go with the next prompt.
        self.blind = False  # The panes are called A, B and so on, until the user picks.
        self.current: SessionView | None = None
        self.draft = ""  # Its unsent prompt, while another task is on screen.
        self.has_unseen_end = False
        self.reading = Reading()
        self._order: list[str] = []
        self._targeted: set[str] = set()

    @classmethod
    async def start(cls, client: HostClient, startup: Startup, on_change: Callable[[], None]) -> "Workbench":
        """The window's first task. It has no panes yet."""
        cwd = await client.call(CreateSample(startup.cwd)) if startup.demo else startup.cwd
        task = await client.call(_opening(startup, cwd))
        bench = cls(client, client.view.tasks[task], startup, on_change)
        await bench.refresh_agents()
        return bench

    async def start_another(self, client: HostClient, cwd: str) -> "Workbench":
        """It has the options that the window was opened with, and this task's agents and denies.

        What belongs to one repository, such as the check, comes along only within that.
        """
        opening, is_same_place = _opening(self.startup, cwd), (client, cwd) == (self.client, self.cwd)
        options = opening.options if is_same_place else opening.options.after("another project")
        if self.policy.sandbox:
            options = replace(options, sandbox=True)
        check = (self.comparison.check or "") if is_same_place else None
        task = await client.call(replace(opening, options=options, check=check, more_denies=self.policy.deny))
        bench = Workbench(client, client.view.tasks[task], self.startup, self.changed)
        try:
            await bench.refresh_agents()
            await bench.open_panes([each.label for each in self.task.sessions if each.state.role != "reviewer"])
        except UsageError:
            await client.call(CloseTask(task))
            raise
        return bench

    async def refresh_agents(self) -> None:
        self.agents = await self.client.call(ListAgents())

    async def open_panes(self, specs: list[str], last_time: Sequence[str] = ()) -> None:
        """With no `specs`: the default agents, or else those of `last_time`, or else all that are installed."""
        config, installed = self.startup.config, [each.name for each in self.installed]
        still_there = [spec for spec in last_time if spec.partition(":")[0] in installed]
        for spec in specs or config.expand(config.default_agents) or still_there or installed:
            session = await self.client.call(AddSession(self.task.id, spec))
            await self.client.call(Configure(session))  # It refuses an option that the agent cannot honour.
        self.follow_task()

    def take_back(self, prompts: list[str]) -> None:
        new = [prompt for prompt in prompts if prompt not in self.draft]
        self.draft = "\n\n".join(filter(None, [*new, self.draft]))

    # The task.

    @property
    def key(self) -> tuple[str | None, str]:
        """Its host and its id."""
        return self.client.host, self.task.id

    @property
    def place(self) -> str:
        return f"{self.client.host}:{self.cwd}" if self.client.host else self.cwd

    @property
    def way_back(self) -> str | None:
        """The command that opens this task again."""
        host = ["--host", self.client.host] if self.client.host else []
        used = [session for session in self.sessions if session.transcript.turns]
        if self.is_busy and self.can_be_left:
            return shlex.join(["agentshell", "attach", self.task.id, *host])
        return shlex.join(["agentshell", "resume", used[0].id, *host]) if used and not self.is_ephemeral else None

    @property
    def is_unused(self) -> bool:
        return not any(session.is_busy or session.transcript.blocks for session in self.sessions)

    @property
    def is_interrupted(self) -> bool:
        summary = self.client.view.summaries.get(self.task.id)
        return summary is not None and summary.state == "interrupted"

    @property
    def is_ephemeral(self) -> bool:
        return self.startup.options.ephemeral or any(each.request.ephemeral for each in self.sessions)

    @property
    def can_be_left(self) -> bool:
        """It goes on without this window, and its result is kept."""
        return self.client.link.dial.outlives_us and not self.is_ephemeral

    @property
    def cwd(self) -> str:
        return self.task.state.cwd

    @property
    def policy(self) -> Policy:
        return self.task.state.policy

    @property
    def comparison(self) -> Comparison:
        return self.task.comparison

    @property
    def is_busy(self) -> bool:
        return self.task.is_busy

    @property
    def toggled_isolation(self) -> Isolation:
        """Worktrees for all while any pane would work in the user's own files. Otherwise none."""
        task = self.task
        if task.state.isolation != "off":
            has_pane_to_move = task.state.in_git and any(map(task.works_in_own_files, task.sessions))
            return "always" if has_pane_to_move else "off"
        return "always" if task.state.in_git else _isolation_when_on(self.startup)

    @property
    def installed(self) -> list[AgentInfo]:
        return [agent for agent in self.agents if agent.is_installed and agent.name != DEMO]

    def agent_named(self, name: str) -> AgentInfo | None:
        return next((agent for agent in self.agents if agent.name == name), None)

    # Panes.

    @property
    def sessions(self) -> list[SessionView]:
        """In the order of their panes."""
        return [session for session in map(self.task.session, self._order) if session]

    def session(self, session_id: str) -> SessionView | None:
        return self.task.session(session_id)

    def follow_task(self) -> None:
        """Give each of the task's sessions a pane. A new one gets prompts if all the others do."""
        self.task = self.client.view.tasks.get(self.task.id, self.task)  # A host that was away sends it anew.
        present, earlier = [session.id for session in self.task.sessions], self._order
        staying, new = [each for each in earlier if each in present], [each for each in present if each not in earlier]
        if self._targeted.issuperset(staying):
            self._targeted |= set(new)
        self._targeted = self._targeted & set(present) or set(present)
        self._order = staying + new if self.blind else present
        if self.current is None or self.current.id not in present:
            place = earlier.index(self.current.id) if self.current else 0
            self.current = self.sessions[min(place, len(present) - 1)] if present else None
        else:
            self.current = self.session(self.current.id)

    def select(self, session_id: str, *, alone: bool = False) -> None:
        """Make a pane the current one. `alone` also makes it the only target."""
        if session := self.session(session_id):
            self.current = session
            self._targeted = {session_id} if alone else self._targeted
            self.changed()

    # Targets.

    @property
    def targets(self) -> list[SessionView]:
        return [session for session in self.sessions if session.id in self._targeted]

    def is_targeted(self, session: SessionView) -> bool:
        return session.id in self._targeted

    def set_targets(self, sessions: list[SessionView]) -> None:
        self._targeted = {session.id for session in sessions}
        self.changed()

    def set_targeted(self, session_id: str, targeted: bool) -> None:
        self._targeted = self._targeted | {session_id} if targeted else self._targeted - {session_id}
        self.changed()

    # Names.

    def set_blind(self, blind: bool) -> None:
        self.blind = blind
        if blind:
            random.shuffle(self._order)
        self.follow_task()
        self.changed()

    def name_of(self, session: SessionView) -> str:
        if self.blind and session.id in self._order:
            return f"Agent {chr(ord('A') + self._order.index(session.id) % 26)}"
        return session.label

    def candidate_name(self, candidate: Candidate) -> tuple[str, str]:
        """With its style."""
        session = self.session(candidate.result.id)
        if candidate.is_selection:
            return candidate.label, "primary"
        if self.blind:
            return (self.name_of(session) if session else "A closed pane"), "primary"
        return one_line(candidate.label, 28), self.accent(session) if session else f"@{candidate.result.agent}"

    def colour_key(self, session: SessionView) -> str | None:
        """What the palette knows its colour by. None while that would give it away."""
        if self.blind:
            return None
        # The demo's agents differ only by model.
        return re.sub(r"[^\w:]", "", session.label) if session.agent.is_scripted else session.agent.name

    def accent(self, session: SessionView) -> str:
        """As a style."""
        key = self.colour_key(session)
        return f"@{key}" if key else "primary"


def _opening(startup: Startup, cwd: str) -> OpenTask:
    return OpenTask(
        cwd,
        startup.options.after("restart"),
        access="ask",
        isolation="off" if startup.options.shared else _isolation_when_on(startup),
        attended=True,
        keeps_processes=True,
        uses_saved_rules=not startup.demo,
        check=startup.check,
        retries=startup.retries,
    )


def _isolation_when_on(startup: Startup) -> Isolation:
    return "always" if startup.options.worktree else "auto"
