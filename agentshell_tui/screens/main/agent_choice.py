"""The dialog of the first run, which asks which agents to use."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.events import Click

from agentshell_core.model.agents import AgentInfo
from agentshell_core.model.health import Health
from agentshell_core.model.text import one_line, some

from ...base_app import app_of
from ...render.rows import Span
from ...render.status import sign_in_status
from ...widgets.choice_list import ChoiceList
from ...widgets.label import Label, styled
from ...workbench import Workbench
from ..dialogs import Dialog

_INTRODUCTION = "One is enough. With several, you compare their work and keep the best."
_WITH_A_PROBLEM = ("signed_out", "unusable", "failing")


def suggest(agents: list[AgentInfo], health: dict[str, Health]) -> AgentInfo:
    """Return the first agent that is signed in, or else the first with no known problem."""

    def doubt(agent: AgentInfo) -> int:
        known = health.get(agent.name)
        if known and known.state in _WITH_A_PROBLEM:
            return 2
        return 0 if known and known.signed_in else 1

    return min(agents, key=doubt)


class _AgentList(ChoiceList):
    """In this list a click ticks a row, as Space does."""

    def on_click(self, event: Click) -> None:
        event.prevent_default()
        row = event.style.meta.get("option")
        if row is not None and row < self.option_count:
            self.highlighted = row
            self.call_later(self.run_action, "screen.tick")


class AgentChoiceDialog(Dialog[list[str]]):
    """Answers with the names of the ticked agents, or with none ticked the one under the cursor.

    It opens at once with the last results of the probes, and takes each new one as it comes. The cursor follows the
    suggestion only until the user has pressed a key.
    """

    BINDINGS = [Binding("space", "tick", priority=True)]
    DEFAULT_CSS = "AgentChoiceDialog .detail { height: 2; margin-top: 1; }"

    def __init__(self, bench: Workbench) -> None:
        super().__init__("Which agents do you want to use?", _INTRODUCTION)
        self._bench = bench
        self._agents = bench.installed
        self._being_probed = {agent.name for agent in self._agents}
        self._ticked: set[str] = set()
        self._suggested = suggest(self._agents, bench.health)
        self._has_user_acted = False
        self._list = _AgentList(compact=True)
        self._detail = Label(classes="detail")
        self._keys = Label()

    def content(self) -> ComposeResult:
        yield from (self._list, self._detail, self._keys)

    def on_mount(self) -> None:
        self._fill(cursor=self._agents.index(self._suggested))
        for agent in self._agents:
            self.run_worker(self._probe(agent))

    async def _probe(self, agent: AgentInfo) -> None:
        await self._bench.probe(agent.name)
        self._being_probed.discard(agent.name)
        if self._under_cursor is not self._suggested:
            self._has_user_acted = True
        self._suggested = suggest(self._agents, self._bench.health)
        self._fill(cursor=self._agents.index(self._under_cursor if self._has_user_acted else self._suggested))

    @property
    def _under_cursor(self) -> AgentInfo:
        return self._agents[self._list.highlighted or 0]

    @property
    def _chosen(self) -> list[str]:
        return [agent.name for agent in self._agents if agent.name in self._ticked] or [self._under_cursor.name]

    def _fill(self, cursor: int) -> None:
        self._list.set_options([styled(self, self._row(agent)) for agent in self._agents])
        self._list.highlighted = cursor
        self._explain()

    def _row(self, agent: AgentInfo) -> list[Span]:
        status = sign_in_status(self._bench.health.get(agent.name), is_being_probed=agent.name in self._being_probed)
        words, style = status.span
        return [
            ("[x] " if agent.name in self._ticked else "[ ] ", ""),
            (f"{one_line(agent.name, 12):<13}", f"@{agent.name} bold"),
            (f"{one_line(agent.label, 20):<21}", "muted"),
            (f"{words:<22}", style),
            ("suggested" if agent is self._suggested else "", "primary"),
        ]

    def _explain(self) -> None:
        """Say what would fix the agent under the cursor, and what Enter would do."""
        known = self._bench.health.get(self._under_cursor.name)
        detail = f"This is remembered. Later, {app_of(self).keymap.label('main.add')} adds an agent."
        if known and known.fix and known.state in _WITH_A_PROBLEM:
            detail = one_line(f"{known.reason or ''} {known.fix}", 140)
        self._detail.show([(detail, "muted")])
        enter = [("Enter", "key!screen.start"), (f" starts with {some(self._chosen, 3)}", "!screen.start")]
        self._keys.show([*enter, ("   Space", "key"), (" ticks several", "")])

    def on_option_list_option_highlighted(self) -> None:
        self._explain()

    def on_option_list_option_selected(self) -> None:
        self.action_start()

    def action_tick(self) -> None:
        self._has_user_acted = True
        self._ticked ^= {self._under_cursor.name}
        self._fill(cursor=self._agents.index(self._under_cursor))

    def action_start(self) -> None:
        self.dismiss(self._chosen)
