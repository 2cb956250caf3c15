"""F4: one card for each agent, filling in as its probes finish."""

from functools import partial

from textual.app import ComposeResult
from textual.containers import Grid, VerticalScroll

from agentshell_core.client import health_report
from agentshell_core.client.health_report import Fact
from agentshell_core.model.commands.agents import DescribeMachine, Examine
from agentshell_core.model.health import Environment, Health

from ..keys import bindings
from ..render.rows import Span, wrap
from ..widgets.label import KeyBar, Label, styled
from .base import Page
from .mcp import McpScreen
from .pickers import pick_model

_TONES = {"plain": "", "problem": "error", "remedy": "bold", "caution": "warning"}
_STATES = {"healthy": ("✓", "success"), "unverified": ("○", "primary"), "missing": ("–", "muted")}


def _state(health: Health) -> Span:
    if health.last_turn_succeeded is not None and health.state == "unverified":
        return (
            ("✓ worked last time", "success bold")
            if health.last_turn_succeeded
            else ("! failed last time", "warning bold")
        )
    mark, style = _STATES.get(health.state, ("✗", "error"))
    return f"{mark} {health.state.replace('_', ' ')}", f"{style} bold"


class Card(Label, can_focus=True):
    def __init__(self, agent: str | None) -> None:
        super().__init__(classes="framed")
        self.agent = agent
        self.health: Health | None = None
        self.busy = False
        self._facts: list[Fact] = []

    def fill(self, title: list[Span], facts: list[Fact]) -> None:
        self.border_title, self._facts = styled(self, title), facts
        self.on_resize()

    def on_resize(self) -> None:
        spans: list[Span] = []
        for name, value, tone in self._facts:
            style = _TONES[tone]
            missing = self.health and self.health.state == "missing"
            for row in wrap(
                [(f"{name:<10} ", "muted"), (value, "" if missing else style)], max(20, self.size.width - 1), hang=11
            ):
                spans += [("\n" if spans else "", ""), *row.margin, *row.spans]
        self.show(spans)

    def describe(self, doing: str = "") -> None:
        agent, health, self.busy = self.agent, self.health, bool(doing)
        if agent:
            state = (f"● {doing}…", "primary") if doing or not health else _state(health)
            version = f" {health.version}" if health and health.version else ""
            self.fill(
                [(agent, f"@{agent} bold"), (f"{version}  ", "muted"), state],
                health_report.facts(health) if health else [],
            )


class HealthScreen(Page):
    SCOPES = ("health",)
    BINDINGS = bindings("health", priority=True)
    AUTO_FOCUS = "Card"
    DEFAULT_CSS = "HealthScreen Grid { height: auto; grid-rows: auto; } HealthScreen Card { min-height: 3; }"

    def __init__(self) -> None:
        super().__init__()
        self.cards: list[Card] = []
        self._machine = Card(None)
        self._grid, self._summary = Grid(), Label(classes="note")
        self.environment: Environment | None = None

    def compose(self) -> ComposeResult:
        self.cards = [Card(agent.name) for agent in self.bench.agents if agent.is_scripted == self.ui.startup.demo]
        yield Label(
            ("Health", "bold"),
            (f"  These checks are free. Press {self.key('health.live')} to send a trivial prompt.", "muted"),
            classes="title",
        )
        yield self._summary
        with VerticalScroll(can_focus=False), self._grid:
            yield from (*self.cards, self._machine)
        yield KeyBar("health")

    def on_mount(self) -> None:
        self.action_again()

    def on_resize(self) -> None:
        self._grid.styles.grid_size_columns = max(1, self.size.width // 58)

    def action_again(self) -> None:
        for card in self.cards:
            self._probe(card)
        self._machine.fill([("environment  ", "bold"), ("● checking…", "primary")], [])
        self.load("machine", self._describe_machine)

    async def _describe_machine(self) -> None:
        self.environment = await self.call(DescribeMachine(self.bench.cwd))
        self._machine.fill([("environment", "bold")], [Fact(*line) for line in self.environment.lines()])

    def _probe(self, card: Card, *, live: bool = False, model: str | None = None) -> None:
        card.describe("probing" if live else "checking")
        self.load(str(id(card)), partial(self._examine, card, live, model))

    async def _examine(self, card: Card, live: bool, model: str | None) -> None:
        if card.agent:
            card.health = await self.call(
                Examine(card.agent, self.bench.cwd, live, model, sandbox=self.bench.policy.sandbox)
            )
            card.describe()
            self._show_summary()

    def _show_summary(self) -> None:
        """All agents at a glance, since a small window has room for two cards."""
        by_state: dict[Span, list[str]] = {}
        for card in self.cards:
            if card.health:
                by_state.setdefault(_state(card.health), []).append(card.health.agent)
        self._summary.show(
            [span for state, names in by_state.items() for span in (state, (f" {', '.join(names)}   ", ""))]
        )

    def action_live(self) -> None:
        if isinstance(self.focused, Card) and self.focused.agent:
            self._probe(self.focused, live=True)

    def action_live_all(self) -> None:
        for card in self.cards:
            self._probe(card, live=True)

    def action_live_model(self) -> None:
        async def probe(card: Card, agent: str) -> None:
            if (model := await pick_model(self, agent)) is not None and self.is_attached:
                self._probe(card, live=True, model=model or None)

        if isinstance(self.focused, Card) and self.focused.agent:
            self.attempt(probe(self.focused, self.focused.agent))

    def action_next(self) -> None:
        self.focus_next()

    def action_previous(self) -> None:
        self.focus_previous()

    def action_mcp(self) -> None:
        self.app.push_screen(McpScreen())

    def action_copy(self) -> None:
        known = [card.health for card in self.cards if card.health]
        self.ui.copy(health_report.bug_report(known, self.environment, self.ui.startup.config), "the report")

    def action_attach(self) -> None:
        if self.environment:
            self.bench.attachments.append(("environment", self.environment.as_text()))
            self.bench.changed()
            self.notify("The environment goes with your next prompt.")
