"""The agents' plans side by side. The user edits one, and gives it to any of them to carry out."""

from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal

from agentshell_core.model.commands.live import Configure
from agentshell_core.model.events import Text
from agentshell_core.model.message import order_to_carry_out
from agentshell_core.model.transcript import Transcript
from agentshell_core.model.views import SessionView

from .. import terminal
from ..keys import bindings
from ..widgets.label import KeyBar, Label
from ..widgets.transcript_view import TranscriptView
from . import sending
from .base import Page
from .dialogs import Choose, Write, ask

_NARROWEST = 38  # Columns for one plan.


class PlanView(TranscriptView):
    FOCUS_ON_CLICK = True

    def __init__(self, session: SessionView, plan: str) -> None:
        super().__init__(Transcript.of([Text(plan)]), follow=False)
        self.session, self.plan, self.original = session, plan, plan
        self.add_class("framed")


def open_plans(page: Page) -> None:
    views = [PlanView(each, plan) for each in page.bench.sessions if (plan := each.transcript.plan())]
    if views:
        page.app.push_screen(PlansScreen(views, page))
    else:
        page.notify(f"No agent has made a plan. {page.key('main.plan')} switches planning on, for your next prompt.")


class PlansScreen(Page):
    SCOPES = ("plans", "pane")
    BINDINGS = bindings("plans", priority=True)
    AUTO_FOCUS = "PlanView"
    DEFAULT_CSS = "PlansScreen PlanView { width: 1fr; }"

    def __init__(self, views: list[PlanView], panes: Page) -> None:
        super().__init__()
        self._views, self._current, self._panes = views, views[0], panes

    def compose(self) -> ComposeResult:
        yield Label(("Plans", "bold"), ("  Nothing has been changed yet.", "muted"), classes="title")
        yield Horizontal(*self._views)
        yield KeyBar("plans")

    def on_resize(self) -> None:
        self.redraw()

    def on_descendant_focus(self) -> None:
        if isinstance(self.focused, PlanView):
            self._current = self.focused
            self.redraw()

    def redraw(self) -> None:
        room, at = max(1, self.size.width // _NARROWEST), self._views.index(self._current)
        first = max(0, min(at - at % room, len(self._views) - room))
        for number, view in enumerate(self._views):
            name = (self.bench.name_of(view.session), f"{self.bench.accent(view.session)} bold")
            view.border_title = self.text(name, (" edited" * (view.plan != view.original), "warning"))
            view.border_subtitle = f"{'▶ ' * (number == at)}{number + 1} of {len(self._views)}"
            view.display = first <= number < first + room

    def action_next(self, step: int = 1) -> None:
        self._current = self._views[(self._views.index(self._current) + step) % len(self._views)]
        self.redraw()
        self.set_focus(self._current)

    def action_previous(self) -> None:
        self.action_next(-1)

    def _change(self, view: PlanView, plan: str | None) -> None:
        if plan and plan.strip():
            view.plan = plan
            view.load(Transcript.of([Text(plan)]))
            self.redraw()

    def action_edit(self) -> None:
        async def edit(view: PlanView) -> None:
            self._change(view, await ask(self, Write("Edit the plan", view.plan)))

        self.attempt(edit(self._current))

    def action_editor(self) -> None:
        async def edit(view: PlanView) -> None:
            self._change(view, self.ui.suspended(partial(terminal.edit, view.plan)))

        self.attempt(edit(self._current))

    def action_carry_out(self) -> None:
        self.attempt(self._carry_out(self._current))

    async def _carry_out(self, view: PlanView) -> None:
        bench = self.bench
        sessions = [each for each in bench.sessions if each.state.role != "reviewer"]
        sessions.sort(key=lambda each: each.id != view.session.id)
        choices = [(bench.name_of(each), [(each, view)]) for each in sessions]
        if len(sessions) > 1:
            choices.insert(1, (f"All {len(sessions)} agents", [(each, view) for each in sessions]))
        if len(self._views) > 1:
            choices.append(("Each agent its own plan", [(each.session, each) for each in self._views]))
        if not (orders := await ask(self, Choose("Who carries it out?", choices))):
            return
        self.ui.go_home()
        bench.set_targets([session for session, _ in orders])
        for session, plan in orders:
            await bench.client.call(Configure(session.id, plan=False))
            goal = "" if session.transcript.standing else bench.comparison.prompt
            await sending.send_to(self._panes, [session], order_to_carry_out(plan.plan, goal))
