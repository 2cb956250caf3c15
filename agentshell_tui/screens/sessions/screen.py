"""The sessions screen: a searchable list of tasks and stored sessions, with a preview of the chosen one."""

import asyncio
import contextlib
from functools import partial

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.widgets import Input

from agentshell_core.client.link import HostClient
from agentshell_core.client.pull_requests import list_tasks
from agentshell_core.model.bench import Bench
from agentshell_core.model.commands.bench import ListBenches
from agentshell_core.model.commands.stored import (
    FindSession,
    ListMatchingLines,
    ListSessions,
    ListWorkStatuses,
    ReadSession,
)
from agentshell_core.model.errors import AgentShellError
from agentshell_core.model.events import Text
from agentshell_core.model.search import missing_from, words_of
from agentshell_core.model.text import one_line, plural
from agentshell_core.model.transcript import Transcript

from ...base_app import bind_actions
from ...render.rows import Span
from ...widgets.backdrop import Backdrop
from ...widgets.label import KeyBar, Label
from ...widgets.transcript_view import TranscriptView
from ..base import Page
from . import words
from .entries import (
    Entry,
    Findings,
    Member,
    bench_entries,
    sessions_in_tasks,
    stored_entries,
    task_entries,
    with_unfolded,
)
from .entry_list import EntryList

_FIRST_PAGE = 60  # So many sessions are fetched at first. The number doubles whenever the list nears its end.
_PREVIEW_BESIDE_FROM = 150  # From this width on, the preview stands beside the list.
_TALL_FROM = 30  # From this height on, the parts have blank lines between them.
_LONGEST_PASTE = 2000
_TYPING_PAUSE_SECONDS = 0.08
_CURSOR_PAUSE_SECONDS = 0.05
_REDRAW_AGES_SECONDS = 20
_FOLLOW_SECONDS = 0.5
_FOLLOW_BENCHES_SECONDS = 3


class SessionsScreen(Page):
    """No widget has the focus until the user searches, so the list's keys go straight to the screen."""

    SCOPES = ("sessions", "pane")
    AUTO_FOCUS = ""
    DEFAULT_CSS = """
    SessionsScreen #search-line { height: 1; padding: 0 1; }
    SessionsScreen.tall #search-line { margin: 1 0; }
    SessionsScreen #search-line Label { width: 8; }
    SessionsScreen #search, SessionsScreen #search:focus {
        width: 1fr; height: 1; border: none; padding: 0 1; background: $surface;
    }
    SessionsScreen #search:focus { background: $panel; }
    SessionsScreen #body { height: 1fr; }
    SessionsScreen #empty { height: 1fr; content-align: center middle; text-align: center; }
    SessionsScreen #preview { height: 1fr; border-title-color: $foreground; border-subtitle-color: $text-muted; }
    SessionsScreen #preview:focus-within { border: round $primary; }
    SessionsScreen #details { max-height: 5; text-wrap: nowrap; text-overflow: ellipsis; }
    SessionsScreen.tall #details { max-height: 10; margin-bottom: 1; }
    SessionsScreen.wide #body { layout: horizontal; }
    SessionsScreen.wide #details { text-wrap: wrap; }
    SessionsScreen.wide EntryList { width: 3fr; }
    SessionsScreen.wide #preview { width: 2fr; }
    """

    def __init__(self) -> None:
        super().__init__()
        self._fit_the_window()  # Otherwise the screen would be laid out and painted twice.
        self._title = Label(classes="title")
        self._host_problems = Label(classes="note")
        self._search = Input(id="search", select_on_focus=False)
        bind_actions(self._search, "sessions")  # A field has keys of its own, such as Ctrl+A, which would win.
        self._empty = Label(id="empty")
        self.list = EntryList()
        self._details = Label(id="details")
        self._transcript = TranscriptView()
        self._preview = Vertical(self._details, self._transcript, id="preview", classes="framed")
        self._body = Backdrop(self.list, self._preview, id="body")

        self._shows_all_projects = False
        self._agent_filter: str | None = None
        self._limit = _FIRST_PAGE
        self._unfolded: set[object] = set()

        self._stored = Findings()
        self._benches: list[Bench] = []
        self._stored_on = self.bench.client  # Landing a task may put one of another host behind this screen.
        self._project = self.bench.cwd
        self._is_searching = True
        self._is_new_query = True
        self._in_tasks: dict[HostClient, Findings] = {}
        self._task_states: dict[HostClient, object] = {}  # How each host's tasks stood when it was last asked.
        self._previewed: object = None
        self._sought = ""  # The preview scrolls to this word.
        self._search_at_start = ""  # The list last started over for this search. Enter can overtake a newer one.
        self._search_to_open: str | None = None  # The user pressed Enter before this search had its results.

    def compose(self) -> ComposeResult:
        yield self._title
        yield Horizontal(Label(("Search", "muted!sessions.search")), self._search, id="search-line")
        yield self._host_problems
        yield self._empty
        yield self._body
        yield KeyBar("sessions")

    def on_mount(self) -> None:
        self._search.placeholder = f"{self.key('sessions.search')}, then any words from a title, an answer or a command"
        self.refresh_from_hosts()
        self._show()
        self.set_interval(_REDRAW_AGES_SECONDS, self.list.refresh)
        self.set_interval(_FOLLOW_SECONDS, self._follow_running_task)
        self.set_interval(_FOLLOW_BENCHES_SECONDS, self._follow_running_benches)

    def on_resize(self) -> None:
        self._fit_the_window()
        self.call_after_refresh(self._show_the_match)

    def _fit_the_window(self) -> None:
        width, height = self.app.size
        self.set_class(width >= _PREVIEW_BESIDE_FROM, "wide")
        self.set_class(height >= _TALL_FROM, "tall")

    @property
    def chosen(self) -> Entry | None:
        """The entry under the cursor."""
        return self.list.chosen

    # Keys and clicks.

    def on_key(self, event: events.Key) -> None:
        """Let a letter that is not a key of the list begin the search, or go on with it."""
        if not (event.is_printable and event.character):
            return
        if self.focused is self._search or event.key not in self.active_bindings:
            event.stop()
            self.begin_search()
            self._search.insert_text_at_cursor(event.character)

    def on_paste(self, event: events.Paste) -> None:
        self.begin_search()
        self._search.insert_text_at_cursor(one_line(event.text, _LONGEST_PASTE))

    def begin_search(self) -> None:
        self.set_focus(self._search)

    def step_back(self) -> None:
        """Leave the preview, or else clear the search, or else close the screen."""
        if self.focused is not self._transcript and self._search.value:
            self._search.value = ""
        elif self.focused is None:
            self.go_back()
        self.set_focus(None)

    def move(self, rows: int) -> None:
        """Move the cursor. That leaves the search field, so that Space and the letters are keys again."""
        self.set_focus(None)
        self.list.move_to(self.list.cursor + rows)

    def turn_page(self, direction: int) -> None:
        self.move(direction * max(1, self.list.size.height - 1))

    def toggle_fold(self) -> None:
        """Unfold the chosen comparison, or fold the one that the cursor is in."""
        if self.chosen is None:
            return
        whole = self.chosen.parent or self.chosen
        self.list.move_to([entry.key for entry in self.list.entries].index(whole.key))
        self._unfolded ^= {whole.key}
        self._show()

    def on_entry_list_moved(self) -> None:
        self._show_chosen()

    async def on_entry_list_clicked(self, event: EntryList.Clicked) -> None:
        await self.ui.perform(event.action)

    # What it lists.

    def on_input_changed(self) -> None:
        self._start_over(pause=_TYPING_PAUSE_SECONDS)

    @property
    def is_behind_the_search(self) -> bool:
        """Whether the first row may still be one that an earlier search has found."""
        typed = self._search.value
        has_moved_since_typing = self.list.has_moved and typed == self._search_at_start
        if not typed or has_moved_since_typing:
            return False
        client = self._stored_on
        answers = [self._stored]
        if client.view.summaries and client.view.link_problem is None:
            answers.append(self._in_tasks.get(client, Findings()))
        has_no_result_yet = self._is_searching and self.chosen is None
        return has_no_result_yet or any(findings.search != typed for findings in answers)

    def open_first_result(self) -> None:
        self._search_to_open = self._search.value

    def toggle_all_projects(self) -> None:
        self._shows_all_projects = not self._shows_all_projects
        self._start_over()

    def filter_by_agent(self, name: str | None) -> None:
        self._agent_filter = name
        self._start_over()

    def _start_over(self, pause: float = 0) -> None:
        self._limit = _FIRST_PAGE
        self._is_new_query = True
        self._search_at_start = self._search.value
        self._stored.matching_lines = {}
        self.list.start_over()
        self.reload(pause)

    def reload(self, pause: float = 0) -> None:
        """Search again after some seconds. This cancels the search before it."""
        self._load_stored_soon(pause)
        for client in self.ui.tasks.clients.values():
            self._load_tasks_soon(client, pause)
        # The rows are painted when the results come. Painting them now would delay the echo of a typed letter.
        self._show_title(*self._tasks_and_stored())

    def refresh_from_hosts(self) -> None:
        """Search again, and have every host read its tasks and their pull requests anew."""
        self.reload()
        self.load("hosts", self._connect_to_all_hosts)

    def redraw(self) -> None:
        """Show the tasks as they are now, and ask a host again if one of its tasks has come, gone or ended a turn."""
        for client in self.ui.tasks.clients.values():
            if self._task_states.get(client) != _states_of_tasks(client):
                self._load_tasks_soon(client)
                if client is self._stored_on:
                    self._load_stored_soon()
        self._show()

    async def _connect_to_all_hosts(self) -> None:
        await self.ui.tasks.connect_to_the_others()
        self.redraw()
        for client in list(self.ui.tasks.clients.values()):
            if client.view.link_problem is None:
                with contextlib.suppress(AgentShellError):  # The line about its host says why.
                    await list_tasks(client)

    def _load_stored_soon(self, pause: float = 0) -> None:
        self._is_searching = True
        self.load("stored", partial(self._load_stored, pause))

    async def _load_stored(self, pause: float) -> None:
        """Fetch our own sessions first, and then the CLIs' too, which take longer to find."""
        await asyncio.sleep(pause)
        is_demo = self.ui.startup.demo
        try:
            await self._fetch_benches()
            if is_demo or self._is_new_query:  # Otherwise the CLIs' sessions would leave the list for a moment.
                await self._fetch(self._stored_on, self._query(with_outside=False), self._stored)
            if not is_demo:
                await self._fetch(self._stored_on, self._query(with_outside=True), self._stored)
        except AgentShellError as error:
            self.ui.complain(error)
            self._stored = Findings(self._search.value)
        self._is_searching = False
        self._is_new_query = False
        self._show()
        if not self.is_behind_the_search:
            self.list.hold_cursor()

    async def _fetch_benches(self) -> None:
        self._benches = await self._stored_on.call(ListBenches(None if self._shows_all_projects else self._project))

    def _follow_running_benches(self) -> None:
        async def follow() -> None:
            with contextlib.suppress(AgentShellError):  # The line about its host says why.
                await self._fetch_benches()
            self._show()

        if any(bench.is_at_work for bench in self._benches):
            self.load("benches", follow)

    def _query(self, *, with_outside: bool) -> ListSessions:
        cwd = None if self._shows_all_projects else self._project
        agent = self._agent_filter
        return ListSessions(cwd, agent, self._search.value, self._limit, with_outside, with_rivals=agent is None)

    def _load_tasks_soon(self, client: HostClient, pause: float = 0) -> None:
        self._task_states[client] = _states_of_tasks(client)
        if client.view.summaries and client.view.link_problem is None:
            self.load(f"tasks of {client.host}", partial(self._load_tasks, client, pause))

    async def _load_tasks(self, client: HostClient, pause: float) -> None:
        """Search the sessions of a host's tasks, in whichever project they are."""
        await asyncio.sleep(pause)
        query = ListSessions(None, search=self._search.value, among=sessions_in_tasks(client))
        try:
            await self._fetch(client, query, self._in_tasks.setdefault(client, Findings()))
        except AgentShellError:  # The tasks show all the same, and are found by their titles.
            self._in_tasks[client] = Findings(query.search)
            self._show()

    async def _fetch(self, client: HostClient, query: ListSessions, findings: Findings) -> None:
        """Show the sessions that a query finds. Then add their matching lines, and what became of their work."""
        records = await client.call(query)
        findings.search = query.search
        findings.records = {record.id: record for record in records}
        self._show()

        matching_lines = {}
        if words_of(query.search) and records:
            matching_lines = await client.call(ListMatchingLines(records, query.search))
        findings.matching_lines = matching_lines
        with_work = [record for record in records if record.worktree or record.comparison]
        if with_work:
            findings.work = await client.call(ListWorkStatuses(with_work))
        self._show()

    # What it shows.

    @property
    def _may_have_more(self) -> bool:
        return len(self._stored.records) >= self._limit

    def _tasks_and_stored(self) -> tuple[list[Entry], list[Entry]]:
        tasks = task_entries(self.ui.tasks, self._in_tasks, words_of(self._search.value))
        if self._agent_filter:
            tasks = [entry for entry in tasks if self._has_the_agent(entry)]
        benches = bench_entries(self._stored_on, self._benches, words_of(self._search.value), self._agent_filter)
        stored = [*stored_entries(self._stored_on, self._stored), *benches]
        return tasks, sorted(stored, key=lambda entry: -entry.updated)

    def _show(self) -> None:
        tasks, stored = self._tasks_and_stored()
        search_words = words_of(self._search.value)
        self.list.show(with_unfolded([*tasks, *stored], self._unfolded), search_words, present=self.bench)

        self._show_title(tasks, stored)
        self._show_host_problems()
        is_empty = not self.list.entries
        self._empty.display = is_empty
        self._empty.show(self._why_empty())
        self._body.display = not is_empty
        self._show_chosen()
        if self._search_to_open == self._search.value and not self.is_behind_the_search:
            self._search_to_open = None
            self.call_later(self.ui.perform, "sessions.resume")

    def _has_the_agent(self, entry: Entry) -> bool:
        return any(member.agent.partition(":")[0] == self._agent_filter for member in entry.members)

    def _show_title(self, tasks: list[Entry], stored: list[Entry]) -> None:
        spans: list[Span] = [("Sessions  ", "bold")]
        waiting = sum(1 for entry in tasks if entry.task and entry.task.state == "waiting")
        if waiting:
            spans += [(f"{waiting} waiting for you", "warning bold!sessions.request"), (" · ", "muted")]
        spans += [
            (self._count_in_words(len(tasks), len(stored)), ""),
            (" in ", "muted"),
            ("all projects" if self._shows_all_projects else "this project", "primary!sessions.scope"),
        ]
        if self._agent_filter:
            spans += [(" · ", "muted"), (f"only {self._agent_filter}", "primary!sessions.agent")]
        self._title.show(spans)

    def _count_in_words(self, tasks: int, stored: int) -> str:
        more = "+" if self._may_have_more else ""
        if self._search.value:
            return "searching…" if self._is_searching else f"{tasks + stored}{more} found"
        earlier = f"{stored}{more} earlier"
        if not stored and self._is_searching:
            earlier = "looking…"
        elif not stored:
            earlier = "no earlier ones" if tasks else "none"
        return f"{plural(tasks, 'task')} · {earlier}" if tasks else earlier

    def _show_host_problems(self) -> None:
        problems = [
            f"{client.host or 'This machine'}: {client.view.link_problem}"
            for client in self.ui.tasks.clients.values()
            if client.view.link_problem
        ]
        self._host_problems.display = bool(problems)
        self._host_problems.show([("\n".join(problems), "warning")])

    def _why_empty(self) -> list[Span]:
        if self._is_searching:
            return [("Searching…", "muted")]
        spans = [
            ("No sessions yet\n\n", "bold"),
            ("Your tasks will be listed here, and what you start in an agent's own CLI.\n\n", "muted"),
            *self._hint("sessions.back", "goes back to the prompt"),
        ]
        if self._search.value:
            spans = [("No session holds all of these words\n\n", "bold"), *self._hint("sessions.back", "clears them")]
        elif self._agent_filter:
            spans = [(f"No session of {self._agent_filter}\n\n", "bold"), *self._hint("sessions.agent", "shows others")]
        if not self._shows_all_projects:
            spans += [("    ", ""), *self._hint("sessions.scope", "looks in all projects")]
        return spans

    def _hint(self, action_id: str, text: str) -> list[Span]:
        return [(self.key(action_id), f"key!{action_id}"), (f" {text}", "muted")]

    # The preview.

    def _show_chosen(self) -> None:
        """Preview the chosen entry, and fetch more sessions if the list is near its end."""
        entry = self.chosen
        if entry is None:
            self._previewed = None
            return
        lead = entry.lead
        heading = [(one_line(entry.title, 60), "bold")]
        if lead and not entry.is_blind:
            heading += [(" · ", "muted"), *words.agent_with_model(lead)]
        self._preview.border_title = self.text(*heading)
        self._preview.border_subtitle = self.text(*self._next_steps(entry))
        self._details.show(words.details(entry))
        version = (entry.key, lead, entry.ranking, self._search.value)
        if version != self._previewed:
            self._previewed = version
            self.load("preview", partial(self._show_transcript, entry, lead))

        if self._may_have_more and self.list.is_near_its_end and not self._is_searching:
            self._limit *= 2
            self._load_stored_soon()

    def _next_steps(self, entry: Entry) -> list[Span]:
        """Return hints for what can be done with an entry, beyond what the key bar names."""
        steps = {"sessions.fork": "fork", "sessions.rename": "rename", "sessions.close": "delete"}
        if entry.task:
            steps = {"sessions.stop": "stop", "sessions.land": "land", "sessions.close": "close"}
        if entry.ranking:
            steps = {"sessions.stop": "stop", "sessions.close": "delete"}
        if entry.task and entry.task.state == "waiting":
            steps = {"sessions.resume": "answer"} | steps
        spans: list[Span] = []
        for action_id, text in steps.items():
            if self.ui.keymap.action(action_id).why_unavailable(self) is None:
                key = self.key(action_id)
                spans += [("  " if spans else "", ""), (key, "key"), ("" if key == f"/{text}" else f" {text}", "muted")]
        return spans

    async def _show_transcript(self, entry: Entry, member: Member | None) -> None:
        await asyncio.sleep(_CURSOR_PAUSE_SECONDS)  # A row that the cursor only passes is not read.
        self._transcript.empty = []
        try:
            transcript = await self._read_transcript(entry, member)
        except AgentShellError as error:
            transcript = Transcript()
            is_starting = entry.task is not None and entry.task.is_at_work
            self._transcript.empty = [("Nothing is stored yet." if is_starting else str(error), "muted")]
        self._transcript.load(transcript, follow=entry.task is not None)

        self._sought = ""
        if member and member.matching_line:
            search_words = words_of(self._search.value)
            beyond_the_title = missing_from(entry.title, search_words) or search_words
            in_the_line = [word for word in beyond_the_title if word in member.matching_line.casefold()]
            self._sought = max(in_the_line, key=len, default="")
        self._show_the_match()

    def _show_the_match(self) -> None:
        self._transcript.find("")  # Otherwise it would go on to the next match.
        self._transcript.find(self._sought, 1)

    async def _read_transcript(self, entry: Entry, member: Member | None) -> Transcript:
        """Return the transcript of a pane that is at work, which goes on growing, or else read the stored one."""
        if entry.ranking:
            return Transcript.of([Text(words.preview_of_bench(entry.ranking))])
        if member is None:
            return Transcript()
        session = entry.bench.session(member.id) if entry.bench else None
        if session and (member.record is None or (session.is_busy and not member.matching_line)):
            self._transcript.fill_outline = partial(entry.client.whole_transcript, session)
            return session.transcript
        record = member.record or await entry.client.call(FindSession(member.id))
        stored_events = await entry.client.call(ReadSession(record))
        return await asyncio.to_thread(Transcript.of, stored_events)

    def _follow_running_task(self) -> None:
        entry = self.chosen
        if entry and entry.bench and entry.bench.is_busy:
            self._transcript.redraw()


def _states_of_tasks(client: HostClient) -> object:
    """Return a value that changes whenever what is stored about a host's tasks may have changed."""
    tasks = client.view.summaries.values()
    return client.view.link_problem is None, {task.id: (task.state, task.title, task.best) for task in tasks}
