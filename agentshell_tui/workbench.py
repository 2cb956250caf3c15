"""The window's side of a task: which pane is current, which panes get the next prompt, and what they are called.

Everything else about the task belongs to the engine. It is read from the client's view, and changed by commands.
"""

import asyncio
import contextlib
import random
import re
import shlex
from collections.abc import Callable

from msgspec.structs import replace

from agentshell_core.client.link import HostClient
from agentshell_core.model.agents import DEMO, AgentInfo
from agentshell_core.model.commands.agents import Examine, ListAgents, RecallHealth
from agentshell_core.model.commands.live import AddSession, CloseTask, Configure, OpenTask
from agentshell_core.model.commands.project import ReadBranch
from agentshell_core.model.commands.work import CreateSample
from agentshell_core.model.comparison import Candidate, Comparison
from agentshell_core.model.errors import AgentShellError, UsageError
from agentshell_core.model.feedback import Comment
from agentshell_core.model.health import Health
from agentshell_core.model.pull_requests import PullRequest
from agentshell_core.model.rules import Policy
from agentshell_core.model.state import Isolation
from agentshell_core.model.text import one_line, without_middle
from agentshell_core.model.views import SessionView, TaskView

from .diff_reading import DiffReading
from .drafts import with_prompts_in_front
from .memory import WindowMemory
from .render import status
from .startup import Startup


class Workbench:
    """Holds what only the window knows about one task. Call `changed` after a change, to have the screens redrawn."""

    def __init__(self, client: HostClient, task: TaskView, startup: Startup, on_change: Callable[[], None]) -> None:
        self.client = client
        self.task = task
        self.startup = startup
        self.changed = on_change
        self.agents: list[AgentInfo] = []
        self.attachments: list[tuple[str, str]] = []  # Each is a label and a text. They go with the next prompt.
        self.sending_lock = asyncio.Lock()  # It keeps prompts in the order in which they were entered.
        self.blind = False  # While it is on, the panes are called Agent A, Agent B and so on.
        self.branch: str | None = None  # That of the user's files. It is empty on none, and None if not known.
        self.current: SessionView | None = None
        self.draft = ""  # Unsent text that is not in the prompt box, as while another task is on screen.
        self.has_unseen_end = False  # A turn has ended while another task was on screen.
        self.health: dict[str, Health] = {}  # What is known of each agent, by its name.
        self.offered_check: str | None = None  # An earlier task's check. It runs here only once the user takes it.
        self.reading = DiffReading()
        self._pane_order: list[str] = []
        self._targeted: set[str] = set()

    @classmethod
    async def start(cls, client: HostClient, startup: Startup, on_change: Callable[[], None]) -> "Workbench":
        """Open the window's first task, without panes."""
        cwd = startup.cwd
        if startup.demo:
            cwd = await client.call(CreateSample(startup.cwd))
        task_id = await client.call(_open_task_command(startup, cwd))
        bench = cls(client, client.view.tasks[task_id], startup, on_change)
        await bench.refresh_agents()
        return bench

    @property
    def pull_request(self) -> PullRequest | None:
        """The task's pull request, as its host last heard of it."""
        summary = self.client.view.summaries.get(self.task.id)
        return summary.pull_request if summary else None

    async def start_another(self, client: HostClient, cwd: str, *, with_panes: bool = True) -> "Workbench":
        """Open a task with the options that the window was started with, and with this task's agents and denies.

        What belongs to one repository comes along only if the new task works in the same folder. Even then the check
        is only offered: one that was typed for this task may pass whatever the next one does.
        """
        command = _open_task_command(self.startup, cwd)
        options = command.options
        is_same_folder = client is self.client and cwd == self.cwd
        if not is_same_folder:
            options = options.after("another project")
        if self.policy.sandbox:
            options = replace(options, sandbox=True)
        command = replace(command, more_denies=self.policy.deny, more_ask_rules=self.policy.ask)
        task_id = await client.call(replace(command, options=options, check=None))

        bench = Workbench(client, client.view.tasks[task_id], self.startup, self.changed)
        earlier_check = self.offered_check or self.comparison.check
        if is_same_folder and earlier_check != bench.comparison.check:
            bench.offered_check = earlier_check
        try:
            await bench.refresh_agents()
            if with_panes:
                await bench.open_panes([each.label for each in self.task.sessions if each.state.role != "reviewer"])
        except UsageError:
            await client.call(CloseTask(task_id))
            raise
        return bench

    async def refresh_agents(self) -> None:
        self.agents = await self.client.call(ListAgents())

    async def refresh_surroundings(self) -> None:
        """Read what changes outside the window: the project's branch, and what is known of the agents."""
        with contextlib.suppress(AgentShellError):  # A host that is away is reported elsewhere.
            if self.task.state.in_git:
                self.branch = await self.client.call(ReadBranch(self.cwd))
            await self._recall_health()
        self.changed()

    async def _recall_health(self) -> None:
        """Read what earlier probes have found. A result that arrives meanwhile is newer, and stays."""
        before = dict(self.health)
        recalled = {each.agent: each for each in await self.client.call(RecallHealth())}
        newer = {agent: health for agent, health in self.health.items() if health is not before.get(agent)}
        self.health = recalled | newer

    async def probe(self, agent: str) -> None:
        """Find out whether an agent starts and is signed in. It gets no prompt, so this costs nothing."""
        with contextlib.suppress(AgentShellError):  # Then what was known before stays.
            found = await self.client.call(Examine(agent, self.cwd, sandbox=self.policy.sandbox))
            self.health[agent] = found
        self.changed()

    def usual_agents(self, remembered: WindowMemory) -> list[str]:
        """Return the agents to start with when none is named, or none if the user has to be asked.

        They are the config's, or else this folder's last, or else those of the first run, or else the only one.
        """
        config = self.startup.config
        if config.default_agents:
            return config.expand(config.default_agents)
        installed = [agent.name for agent in self.installed]
        last_time = remembered.lineups.get(self.place, [])
        if last_time == installed and not remembered.chosen_agents:
            last_time = []  # Earlier releases opened every installed agent, so this was nobody's choice.
        for specs in (last_time, remembered.chosen_agents):
            still_installed = [spec for spec in specs if spec.partition(":")[0] in installed]
            if still_installed:
                return still_installed
        return installed if len(installed) == 1 else []

    async def open_panes(self, specs: list[str]) -> None:
        """Open a pane for each spec."""
        for spec in specs:
            session_id = await self.client.call(AddSession(self.task.id, spec))
            await self.client.call(Configure(session_id))  # This refuses an option that the agent cannot honour.
        self.follow_task()

    def take_back(self, prompts: list[str]) -> None:
        """Put unsent prompts in front of the draft, unless it holds them already."""
        self.draft = with_prompts_in_front(self.draft, prompts)

    # The task.

    @property
    def key(self) -> tuple[str | None, str]:
        """The task's host and its id, which together identify it."""
        return self.client.host, self.task.id

    @property
    def place(self) -> str:
        """The task's folder, as `host:folder` if it is on another machine."""
        if self.client.host:
            return f"{self.client.host}:{self.cwd}"
        return self.cwd

    @property
    def title(self) -> str:
        """The task's title, which comes from its first prompt."""
        if self.is_unused:
            return "New task"
        summary = self.client.view.summaries.get(self.task.id)
        return one_line(summary.title if summary else self.comparison.title)

    @property
    def lineup(self) -> list[str]:
        """The agent of each pane as `name[:model]`, without the reviewers."""
        return [session.label for session in self.sessions if session.state.role != "reviewer"]

    @property
    def is_planning(self) -> bool:
        """Whether every pane that gets the next prompt plans first."""
        return bool(self.targets) and all(session.request.plan for session in self.targets)

    @property
    def mode(self) -> str:
        """What the next prompt may do: `plan`, or else the access level."""
        return "plan" if self.is_planning else self.policy.access

    @property
    def way_back(self) -> str | None:
        """The command that opens this task again, if there is anything to come back to."""
        used = [session for session in self.sessions if session.transcript.turns]
        if self.is_busy and self.can_be_left:
            words = ["agentshell", "attach", self.task.id]
        elif used and not self.is_ephemeral:
            words = ["agentshell", "resume", used[0].id]
        else:
            return None
        if self.client.host:
            words += ["--host", self.client.host]
        return shlex.join(words)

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
        """Whether the task goes on without this window, and its result is kept."""
        return self.client.link.route.outlives_us and not self.is_ephemeral

    @property
    def cwd(self) -> str:
        return self.task.state.cwd

    @property
    def policy(self) -> Policy:
        return self.task.state.policy

    @property
    def is_busy(self) -> bool:
        return self.task.is_busy

    @property
    def toggled_isolation(self) -> Isolation:
        """The isolation that its key switches to: worktrees for all if any pane works in the user's files, else off."""
        task = self.task
        if task.state.isolation == "off":
            return "always" if task.state.in_git else _isolation_when_on(self.startup)
        if task.state.in_git and any(task.works_in_own_files(session) for session in task.sessions):
            return "always"
        return "off"

    @property
    def installed(self) -> list[AgentInfo]:
        return [agent for agent in self.agents if agent.is_installed and agent.name != DEMO]

    def agent_named(self, name: str) -> AgentInfo | None:
        return next((agent for agent in self.agents if agent.name == name), None)

    # Candidates.

    @property
    def comparison(self) -> Comparison:
        return self.task.comparison

    @property
    def current_candidate(self) -> Candidate | None:
        """The candidate that the compare screen and the diff screen are on."""
        return self.reading.current(self.comparison)

    @property
    def candidates(self) -> list[Candidate]:
        """The candidates in the order of their panes. Selections, and those whose pane has closed, come last."""
        after_all_panes = len(self._pane_order) + 1
        return sorted(self.comparison.ranked(), key=lambda each: self.pane_number(each) or after_all_panes)

    @property
    def unmeasured_work(self) -> str | None:
        """Say where to find the work of a run that was resumed with `--detach`. It is no candidate of this task."""
        for session in self.sessions:
            if session.state.role == "solo" and session.record.worktree:
                return (
                    "This window has not measured that run's work. "
                    f"See it with `agentshell diff {session.id}`, and keep it with `agentshell land {session.id}`."
                )
        return None

    def pane_number(self, candidate: Candidate) -> int | None:
        """Return the number of a candidate's pane, or None if it has none.

        This is not `Candidate.number`, which follows the task's own order and so would give a blind name away.
        """
        if candidate.result.id not in self._pane_order:
            return None
        return self._pane_order.index(candidate.result.id) + 1

    def candidate_of(self, session: SessionView) -> Candidate | None:
        """Return a session's work as the user is to see it, once a turn has ended."""
        if session.id not in self.comparison.candidates:
            return None
        return self.comparison.shown(session.id)

    def comments_on(self, candidate: Candidate) -> list[Comment]:
        return [comment for comment in self.comparison.comments if comment.candidate == candidate.result.id]

    # Panes.

    @property
    def sessions(self) -> list[SessionView]:
        """The task's sessions, in the order of their panes."""
        sessions = [self.task.session(session_id) for session_id in self._pane_order]
        return [session for session in sessions if session]

    def session(self, session_id: str) -> SessionView | None:
        return self.task.session(session_id)

    def status_of(self, session: SessionView) -> status.Status:
        """Return a pane's status, which also heeds its agent's health and its check."""
        of_the_turn = status.status_of(session)
        problem = self.problem_of(session)
        if of_the_turn is status.READY and problem:
            return status.PROBLEMS[problem.state]
        candidate = self.candidate_of(session)
        if of_the_turn is status.STATUSES["succeeded"] and candidate and not session.transcript.plan():
            return status.status_after_check(candidate)
        return of_the_turn

    def problem_of(self, session: SessionView) -> Health | None:
        """Return the health of a pane's agent, if that was found unable to work."""
        known = self.health.get(session.agent.name)
        if known and known.state in status.PROBLEMS:
            return known
        return None

    def follow_task(self) -> None:
        """Give each of the task's sessions a pane. A new one gets prompts if all the others do."""
        self.task = self.client.view.tasks.get(self.task.id, self.task)  # A host that was away sends the task anew.
        earlier = self._pane_order
        present = [session.id for session in self.task.sessions]
        staying = [session_id for session_id in earlier if session_id in present]
        new = [session_id for session_id in present if session_id not in earlier]

        if self._targeted.issuperset(staying):
            self._targeted.update(new)
        self._targeted.intersection_update(present)
        if not self._targeted:
            self._targeted = set(present)

        self._pane_order = present
        if self.blind:  # The shuffled order must stay, since the task's own would give the agents away.
            self._pane_order = staying + new
        self.current = self._current_after_change(earlier)

    def _current_after_change(self, earlier_order: list[str]) -> SessionView | None:
        """Return the current session, or the one that has taken its place if it has closed."""
        sessions = self.sessions
        if not sessions:
            return None
        if self.current is None:
            return sessions[0]
        if self.current.id in self._pane_order:
            return self.session(self.current.id)
        place = earlier_order.index(self.current.id)
        return sessions[min(place, len(sessions) - 1)]

    def select(self, session_id: str, *, alone: bool = False) -> None:
        """Make a pane the current one. `alone` also makes it the only target."""
        session = self.session(session_id)
        if session is None:
            return
        self.current = session
        if alone:
            self._targeted = {session_id}
        self.changed()

    # Targets: the panes that get the next prompt.

    @property
    def targets(self) -> list[SessionView]:
        return [session for session in self.sessions if session.id in self._targeted]

    def is_targeted(self, session: SessionView) -> bool:
        return session.id in self._targeted

    def set_targets(self, sessions: list[SessionView]) -> None:
        self._targeted = {session.id for session in sessions}
        self.changed()

    def set_targeted(self, session_id: str, targeted: bool) -> None:
        if targeted:
            self._targeted.add(session_id)
        else:
            self._targeted.discard(session_id)
        self.changed()

    # Names and colours.

    def set_blind(self, blind: bool) -> None:
        """Hide the agents' names and shuffle their panes, or show them again."""
        self.blind = blind
        if blind:
            random.shuffle(self._pane_order)
        self.follow_task()
        self.changed()

    def name_of(self, session: SessionView) -> str:
        """Return a session's display name. In blind mode it is a letter."""
        if self.blind and session.id in self._pane_order:
            letter = chr(ord("A") + self._pane_order.index(session.id) % 26)
            return f"Agent {letter}"
        return session.label

    def numbered_pane(self, session: SessionView) -> str:
        """Return a session's display name after its pane's number. A closed pane has no number."""
        if session.id not in self._pane_order:
            return self.name_of(session)
        return f"{self._pane_order.index(session.id) + 1} {self.name_of(session)}"

    def candidate_name(self, candidate: Candidate) -> tuple[str, str]:
        """Return a candidate's display name and its style. In blind mode the name is a letter."""
        session = self.session(candidate.result.id)
        if candidate.is_selection:
            return candidate.label, "primary"
        if self.blind:
            name = self.name_of(session) if session else "A closed pane"
            return name, "primary"
        style = self.accent(session) if session else f"@{candidate.result.agent}"
        return without_middle(one_line(candidate.label), 28), style

    def numbered_name(self, candidate: Candidate) -> tuple[str, str]:
        """Return a candidate's display name after its pane's number, and its style."""
        name, style = self.candidate_name(candidate)
        number = self.pane_number(candidate)
        if number is None:
            return name, style
        return f"{number} {name}", style

    def short_name(self, candidate: Candidate) -> str:
        """Return what stands for a candidate where there is little room: its pane's number, if it has a pane."""
        number = self.pane_number(candidate)
        if number is not None:
            return str(number)
        if candidate.is_selection:
            return candidate.label
        return "closed"

    def colour_key(self, session: SessionView) -> str | None:
        """Return the name under which the palette has a session's colour, or None if that would give it away."""
        if self.blind:
            return None
        if session.agent.is_scripted:  # The demo's agents differ only by model.
            return re.sub(r"[^\w:]", "", session.label)
        return session.agent.name

    def accent(self, session: SessionView) -> str:
        """Return the style that shows text in a session's colour."""
        key = self.colour_key(session)
        return f"@{key}" if key else "primary"


def _open_task_command(startup: Startup, cwd: str) -> OpenTask:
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
