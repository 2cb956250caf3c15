"""The health screen: one card for each agent, which fills in as its probes finish."""

from functools import partial

from textual.app import ComposeResult
from textual.containers import Grid, VerticalScroll

from agentshell_core.client import health_report
from agentshell_core.client.health_report import Fact
from agentshell_core.model.commands.agents import DescribeMachine, Examine
from agentshell_core.model.health import Environment, Health

from ..render.rows import Span, wrap
from ..widgets.label import KeyBar, Label, styled
from .base import Page

_TONE_STYLES = {"plain": "", "problem": "error", "remedy": "bold", "caution": "warning"}
_STATE_MARKS = {"healthy": ("✓", "success"), "unverified": ("○", "primary"), "missing": ("–", "muted")}
_CARD_WIDTH = 58
_NAME_WIDTH = 10


def _state_of(health: Health) -> Span:
    if health.state == "unverified" and health.last_turn_succeeded is not None:
        if health.last_turn_succeeded:
            return "✓ worked last time", "success bold"
        return "! failed last time", "warning bold"
    mark, style = _STATE_MARKS.get(health.state, ("✗", "error"))
    return f"{mark} {health.state.replace('_', ' ')}", f"{style} bold"


class Card(Label, can_focus=True):
    """Shows named facts in a frame."""

    def __init__(self) -> None:
        super().__init__(classes="framed")
        self._facts: list[Fact] = []

    def fill(self, title: list[Span], facts: list[Fact]) -> None:
        self.border_title = styled(self, title)
        self._facts = facts
        self._wrap_facts()

    def on_resize(self) -> None:
        self._wrap_facts()

    def style_of(self, fact: Fact) -> str:
        return _TONE_STYLES[fact.tone]

    def _wrap_facts(self) -> None:
        width = max(20, self.size.width - 1)
        spans: list[Span] = []
        for fact in self._facts:
            line = [(f"{fact.name:<{_NAME_WIDTH}} ", "muted"), (fact.value, self.style_of(fact))]
            for row in wrap(line, width, hang=_NAME_WIDTH + 1):
                if spans:
                    spans.append(("\n", ""))
                spans += [*row.margin, *row.spans]
        self.show(spans)


class AgentCard(Card):
    """Shows what the probes have found out about one agent."""

    def __init__(self, agent: str) -> None:
        super().__init__()
        self.agent = agent
        self.health: Health | None = None
        self.busy = False

    def style_of(self, fact: Fact) -> str:
        if self.health and self.health.state == "missing":  # An agent that is not installed is no cause for alarm.
            return ""
        return super().style_of(fact)

    def show_activity(self, doing: str) -> None:
        """Say that a probe is running. The last results stay meanwhile."""
        self.busy = True
        self._describe((f"● {doing}…", "primary"))

    def show_health(self, health: Health) -> None:
        self.busy = False
        self.health = health
        self._describe(_state_of(health))

    def _describe(self, state: Span) -> None:
        version = ""
        facts = []
        if self.health:
            facts = health_report.facts(self.health)
            if self.health.version:
                version = f" {self.health.version}"
        self.fill([(self.agent, f"@{self.agent} bold"), (f"{version}  ", "muted"), state], facts)


class HealthScreen(Page):
    SCOPES = ("health",)
    AUTO_FOCUS = "Card"
    DEFAULT_CSS = "HealthScreen Grid { height: auto; grid-rows: auto; } HealthScreen Card { min-height: 3; }"

    def __init__(self) -> None:
        super().__init__()
        self.cards: list[AgentCard] = []
        self.environment: Environment | None = None
        self._machine_card = Card()
        self._grid = Grid()
        self._summary = Label(classes="note")

    def compose(self) -> ComposeResult:
        self.cards = [AgentCard(agent.name) for agent in self.bench.agents if agent.is_scripted == self.ui.startup.demo]
        hint = f"  These checks are free. Press {self.key('health.live')} to send a trivial prompt."
        yield Label(("Health", "bold"), (hint, "muted"), classes="title")
        yield self._summary
        with VerticalScroll(can_focus=False), self._grid:
            yield from self.cards
            yield self._machine_card
        yield KeyBar("health")

    def on_mount(self) -> None:
        self.check_all()

    def on_resize(self) -> None:
        self._grid.styles.grid_size_columns = max(1, self.size.width // _CARD_WIDTH)

    @property
    def chosen(self) -> AgentCard | None:
        """The agent's card that has the focus."""
        if isinstance(self.focused, AgentCard):
            return self.focused
        return None

    def check_all(self) -> None:
        """Start the checks that cost nothing, for every agent and for the machine."""
        for card in self.cards:
            self.probe(card)
        self._machine_card.fill([("environment  ", "bold"), ("● checking…", "primary")], [])
        self.load("machine", self._describe_machine)

    async def _describe_machine(self) -> None:
        self.environment = await self.call(DescribeMachine(self.bench.cwd))
        self._machine_card.fill([("environment", "bold")], [Fact(*line) for line in self.environment.lines()])

    def probe(self, card: AgentCard, *, live: bool = False, model: str | None = None) -> None:
        """Start examining an agent. A `live` probe also sends it a trivial prompt."""
        card.show_activity("probing" if live else "checking")
        self.load(f"agent {card.agent}", partial(self._examine, card, live, model))

    async def _examine(self, card: AgentCard, live: bool, model: str | None) -> None:
        health = await self.call(Examine(card.agent, self.bench.cwd, live, model, sandbox=self.bench.policy.sandbox))
        card.show_health(health)
        self._show_summary()

    def _show_summary(self) -> None:
        """Show all agents' states on one line, since a small window has room for only two cards."""
        agents_by_state: dict[Span, list[str]] = {}
        for card in self.cards:
            if card.health:
                agents_by_state.setdefault(_state_of(card.health), []).append(card.health.agent)
        spans: list[Span] = []
        for state, agents in agents_by_state.items():
            spans += [state, (f" {', '.join(agents)}   ", "")]
        self._summary.show(spans)
