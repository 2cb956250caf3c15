"""The plans screen: the agents' plans side by side."""

from textual.app import ComposeResult
from textual.containers import Horizontal

from agentshell_core.model.events import Text
from agentshell_core.model.transcript import Transcript
from agentshell_core.model.views import SessionView

from ..widgets.label import KeyBar, Label
from ..widgets.transcript_view import TranscriptView
from .base import Page

_MIN_PLAN_WIDTH = 38


class PlanView(TranscriptView):
    """Shows one agent's plan, as the user has edited it."""

    FOCUS_ON_CLICK = True

    def __init__(self, session: SessionView, plan: str) -> None:
        super().__init__(Transcript.of([Text(plan)]), follow=False)
        self.session = session
        self.plan = plan
        self.original = plan
        self.add_class("framed")


class PlansScreen(Page):
    """Shows the plans of `sessions`, of which at least one must have a plan."""

    SCOPES = ("plans", "pane")
    AUTO_FOCUS = "PlanView"
    DEFAULT_CSS = """
    PlansScreen Horizontal { align-horizontal: center; }
    PlansScreen PlanView { width: 1fr; max-width: 110; }
    PlansScreen PlanView.framed:focus { border: heavy $primary; }
    """

    def __init__(self, sessions: list[SessionView], main_screen: Page) -> None:
        super().__init__()
        self.main_screen = main_screen
        self.views: list[PlanView] = []
        for session in sessions:
            plan = session.transcript.plan()
            if plan:
                self.views.append(PlanView(session, plan))
        self.current = self.views[0]

    def compose(self) -> ComposeResult:
        question = "Is this the plan?" if len(self.views) == 1 else f"Which of the {len(self.views)} plans is best?"
        yield Label((question, "bold"), ("  Nothing has been changed yet.", "muted"), classes="title")
        yield Horizontal(*self.views)
        yield KeyBar("plans")

    def on_resize(self) -> None:
        self.redraw()

    def on_descendant_focus(self) -> None:
        if isinstance(self.focused, PlanView):
            self.current = self.focused
            self.redraw()

    def redraw(self) -> None:
        """Show as many plans as fit, a page at a time, with the current one among them."""
        per_page = max(1, self.size.width // _MIN_PLAN_WIDTH)
        current_index = self.views.index(self.current)
        page_start = current_index - current_index % per_page
        first = max(0, min(page_start, len(self.views) - per_page))
        for index, view in enumerate(self.views):
            title = [(self.bench.numbered_pane(view.session), f"{self.bench.accent(view.session)} bold")]
            if view.plan != view.original:
                title.append((" edited", "primary"))
            view.border_title = self.text(*title)
            view.border_subtitle = ""
            if view is self.current and len(self.views) > 1:
                view.border_subtitle = f"▶ plan {index + 1} of {len(self.views)}"
            view.display = first <= index < first + per_page

    def step(self, by: int) -> None:
        """Move to another plan, wrapping around."""
        index = self.views.index(self.current) + by
        self.current = self.views[index % len(self.views)]
        self.redraw()
        self.set_focus(self.current)

    def change(self, view: PlanView, plan: str | None) -> None:
        """Replace a plan with the user's version, unless that is empty."""
        if plan and plan.strip():
            view.plan = plan
            view.load(Transcript.of([Text(plan)]))
            self.redraw()
