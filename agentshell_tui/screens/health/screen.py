"""The health screen: a row for each agent, the details of one, and a line for the machine.

It opens with the last results, and replaces each as its new probe ends.
"""

from functools import partial

import msgspec
from textual.app import ComposeResult
from textual.containers import Container, Vertical

from agentshell_core.client import health_report
from agentshell_core.model import figures, git_versions
from agentshell_core.model.commands.agents import DescribeMachine, Examine, MeasureDisk
from agentshell_core.model.errors import AgentShellError
from agentshell_core.model.health import DiskUse, Environment, Health
from agentshell_core.model.text import some

from ...render import health_words
from ...render.rows import Span
from ...widgets.fact_panel import FactPanel, Line
from ...widgets.label import KeyBar, Label
from ..dashboard import Dashboard
from . import details, machine, rows

_SECONDS_FOR_A_SLOW_AGENT = 180
_SECONDS_BETWEEN_RECALLS = 10  # Ages grow and turns end while the screen is open.
_MACHINE_PANEL_FROM_HEIGHT = 45


class HealthScreen(Dashboard):
    SCOPES = ("health",)
    DEFAULT_CSS = """
    HealthScreen #turns { height: 1fr; }
    HealthScreen #side { height: 1fr; }
    HealthScreen.beside #side { width: auto; }
    HealthScreen #environment { height: auto; max-height: 40%; }
    HealthScreen #machine { padding: 0 1; max-height: 5; }
    """

    def __init__(self) -> None:
        super().__init__()
        self.activities: dict[str, str] = {}  # By agent, `checking` or `testing` while its probe runs.
        self.environment: Environment | None = None
        self._disk: DiskUse | None = None
        self._listed: list[Health] = []  # In the order of the table's rows.
        self._title = Label(classes="title")
        self._turns = FactPanel("turns")
        self._environment_panel = FactPanel("environment")
        self._machine_line = Label(id="machine")

    def compose(self) -> ComposeResult:
        yield self._title
        yield self.verdict
        with Container(id="body"):
            yield Vertical(self.table, self._turns, id="list")
            yield Vertical(self.details, self._environment_panel, id="side")
        yield self._machine_line
        yield KeyBar("health")

    def on_mount(self) -> None:
        self.table.border_title = "Agents"
        self.check_all()
        self.set_interval(_SECONDS_BETWEEN_RECALLS, partial(self.load, "recall", self.bench.refresh_surroundings))

    @property
    def agents(self) -> list[Health]:
        """What is known of each agent, with those that are not installed last."""
        names = [agent.name for agent in self.bench.agents if agent.is_scripted == self.ui.startup.demo]
        known = [self.bench.health[name] for name in names if name in self.bench.health]
        return sorted(known, key=lambda health: health.state == "missing")

    @property
    def chosen(self) -> Health | None:
        """The agent under the cursor."""
        if not self._listed:
            return None
        return self._listed[self.table.at]

    def next_step(self, health: Health) -> details.Step:
        """Return what the main key does for an agent. Signing in needs a terminal on the agent's own machine."""
        agent = self.bench.agent_named(health.agent)
        can_sign_in_here = bool(agent and agent.sign_in_command and not self.bench.client.host)
        return details.next_step(health, can_sign_in_here=can_sign_in_here)

    # Probing.

    def check_all(self) -> None:
        """Start the checks that cost nothing, for every agent and for the machine."""
        self.load("agents", self._check_agents)
        self.load("machine", self._check_machine)

    async def _check_agents(self) -> None:
        await self.bench.refresh_surroundings()
        await self.bench.refresh_agents()
        for health in self.agents:
            if health.state != "missing" and self.activities.get(health.agent) != "testing":
                self.probe(health)
        self.bench.changed()

    async def _check_machine(self) -> None:
        self.environment = await self.call(DescribeMachine(self.bench.cwd))
        self.redraw()
        self._disk = await self.call(MeasureDisk())
        self.redraw()

    def probe(self, health: Health, *, live: bool = False, model: str | None = None) -> None:
        """Start examining an agent. A `live` probe also sends it a test prompt. One that was slow gets more time."""
        timeout = _SECONDS_FOR_A_SLOW_AGENT if health.state == "slow" else None
        command = Examine(health.agent, self.bench.cwd, live, model, timeout, sandbox=self.bench.policy.sandbox)
        self.activities[health.agent] = "testing" if live else "checking"
        self.load(f"agent {health.agent}", partial(self._examine, command))
        self.ui.redraw_soon()

    async def _examine(self, command: Examine) -> None:
        try:
            found = await self.call(command)
        except AgentShellError as error:
            self.ui.complain(error)
        else:
            masked = health_report.without_secrets(found, self.ui.startup.config)
            self.bench.health[command.agent] = msgspec.convert(masked, Health)
        self.activities.pop(command.agent, None)
        self.bench.changed()

    # Drawing.

    def redraw(self) -> None:
        chosen = self.chosen
        self._listed = self.agents
        names = [health.agent for health in self._listed]
        cursor = names.index(chosen.agent) if chosen and chosen.agent in names else None
        header, cells = rows.table(self._listed, self.activities, self.panes_by_agent(), self.room_in_table)
        self.fill_table(header, cells, cursor)
        self._show_verdict()
        self._show_machine()
        self._turns.display = self.is_wide and self.is_roomy
        self._turns.fill([("Recent turns", "muted")], details.turn_lines(self._listed, self.room_in_table))
        self.show_details()

    def panes_by_agent(self) -> dict[str, list[int]]:
        """Return the numbers of each agent's panes. In blind mode they are kept secret."""
        numbers: dict[str, list[int]] = {}
        if not self.bench.blind:
            for number, session in enumerate(self.bench.sessions, 1):
                numbers.setdefault(session.agent.name, []).append(number)
        return numbers

    def _show_verdict(self) -> None:
        title: list[Span] = [("Health", "bold")]
        times = [health.checked_at for health in self._listed if health.checked_at is not None]
        if times:
            title.append((f"  checked {figures.ago(min(times))}", "muted"))
        if self.activities:
            title.append((f"  ● checking {some(list(self.activities), 3)}", "primary"))
        self._title.show(title)

        if self._listed:
            git_works = self.environment is None or not git_versions.refusal(self.environment.git_version)
            self.verdict.show(
                health_words.verdict(self._listed, is_checking=bool(self.activities), git_works=git_works)
            )

    def _show_machine(self) -> None:
        self._machine_line.show(machine.summary(self.bench.client.host, self.environment, self._disk))
        has_room = self.is_wide and self.app.size.height >= _MACHINE_PANEL_FROM_HEIGHT
        self._environment_panel.display = has_room and self.environment is not None
        self._environment_panel.styles.width = self.details.styles.width
        if self.environment:
            self._environment_panel.fill([("Environment", "muted")], machine.facts(self.environment))

    def show_details(self) -> None:
        health = self.chosen
        if health is None:
            return
        agent = self.bench.agent_named(health.agent)
        title = [(health.agent, f"@{health.agent} bold")]
        about = " ".join(filter(None, [agent.label if agent else None, health.version]))
        if about:
            title.append((f" · {about}", "muted"))

        lines = details.advice(health, self.next_step(health), self._hint)
        if self.is_roomy:
            lines.append(Line())
        lines += details.facts(health, agent)
        if health.turns and not self._turns.display:
            lines += [Line(), *details.turn_lines([health], self.details.size.width)]
        self.details.fill(title, lines)

    def _hint(self, action_id: str, words: str) -> Line:
        return Line([(self.key(action_id), f"key!{action_id}"), (f" {words}", f"!{action_id}")])
