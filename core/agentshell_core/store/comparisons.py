"""Stores and finds comparisons, and the user's picks among their candidates."""

import contextlib
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..model.checks import Check
from ..model.comparison import Candidate, Comparison
from ..model.errors import AgentShellError, DamagedItem, UsageError
from ..model.text import well_formed
from ..model.work import Wins
from ..workspace.git.changes import changes, patch
from ..workspace.worktree import snapshots
from ..workspace.worktree.snapshots import Snapshot
from .store import Store, encode

MAX_STORED_ANSWER = 200_000
MAX_STORED_PATCH = 1_000_000


def abridged(candidate: Candidate) -> Candidate:
    """Return the candidate with only the end of an answer that is too long to store."""
    response = candidate.result.response
    if len(response) <= MAX_STORED_ANSWER + 100:  # This leaves room for the line that says it was cut.
        return candidate
    ending = f"[… the whole answer is in session {candidate.result.id} …]\n\n{response[-MAX_STORED_ANSWER:]}"
    final_text = candidate.result.final_text
    if len(final_text) > MAX_STORED_ANSWER:
        final_text = ending
    return replace(candidate, result=replace(candidate.result, response=ending, final_text=final_text))


def _wordless(comparison: Comparison) -> Comparison:
    """Return the comparison without any prompt, answer or output: only what `apply` needs to find the winner."""
    candidates = {}
    for session, each in comparison.candidates.items():
        result = replace(
            each.result,
            response="",
            final_text="",
            reason=None,
            would_allow=[],
            structured_output=None,
            tools=[],
            warnings=[],
            unread_lines=[],
        )
        candidates[session] = replace(each, result=result, patch="", check=each.check and each.check.without_outputs())
    base_check = comparison.base_check and comparison.base_check.without_outputs()
    return replace(comparison, prompt="", candidates=candidates, base_check=base_check, comments=[])


def save_comparison(store: Store, comparison: Comparison) -> None:
    """Store a comparison. One that is ephemeral is stored without its text."""
    candidates = {key: abridged(each) for key, each in list(comparison.candidates.items())}
    stored = replace(comparison, candidates=candidates, progress=None)
    if stored.ephemeral:
        stored = _wordless(stored)
    record = encode(stored)
    with store.transaction() as db:
        db.execute("INSERT OR REPLACE INTO comparisons VALUES (?, ?)", (comparison.id, record))


def measured(candidate: Candidate, snapshot: Snapshot, check: str | None) -> Candidate:
    """Return the candidate with this snapshot's changes. If there is a `check`, its verdict is pending."""
    diff = patch(snapshot.objects, snapshot.base, snapshot.tree).decode(errors="replace")
    if len(diff) > MAX_STORED_PATCH:
        diff = diff[:MAX_STORED_PATCH] + "\n[… the rest is left out: save the patch to get it whole …]\n"
    unchecked = None
    if check:
        unchecked = Check(None, None, f"To check it, run: agentshell check {candidate.result.id}", pending=True)
    return replace(
        candidate,
        base=snapshot.base,
        tree=snapshot.tree,
        changes=changes(snapshot.objects, snapshot.base, snapshot.tree),
        patch=diff,
        check=unchecked,
        not_held=list(map(well_formed, snapshot.not_held)),
        never_loaded=[],
        substance=None,
    )


def catch_up(data: Path, comparison: Comparison) -> None:
    """Bring each candidate up to its latest snapshot.

    A verdict is about one snapshot, so it goes when a later turn, in any process, has made another.
    """
    for session, candidate in comparison.candidates.items():
        worktree = candidate.result.workspace.worktree
        if not worktree:
            continue
        with contextlib.suppress(AgentShellError):
            snapshot = snapshots.find(data, worktree)
            if not snapshot or snapshot.tree == candidate.tree:
                continue
            check_command = None
            if candidate.result.status == "succeeded" or candidate.check:
                check_command = comparison.check
            outdated = None
            if check_command:
                outdated = Check(None, None, "Its work has changed since.", pending=True)
            # The first assignment stands if git cannot measure the snapshot.
            comparison.candidates[session] = replace(candidate, check=outdated)
            comparison.candidates[session] = measured(candidate, snapshot, check_command)


def _decode(store: Store, comparison_id: str, record: bytes) -> Comparison:
    try:
        comparison = msgspec.json.decode(record, type=Comparison)
    except (msgspec.DecodeError, UnicodeError):
        raise DamagedItem(f"comparison {comparison_id}") from None
    catch_up(store.folder, comparison)
    return comparison


def find_comparison(store: Store, reference: str) -> Comparison | None:
    """Find a comparison by its id or a unique prefix of it."""
    with store.transaction() as db:
        query = """SELECT id, CAST(record AS BLOB) FROM comparisons
            WHERE ?1 != '' AND substr(id, 1, length(?1)) = ?1 LIMIT 5"""
        rows = db.execute(query, (reference.strip().lower(),)).fetchall()
    if len(rows) > 1:
        raise UsageError(f"{reference!r} fits several comparisons: {', '.join(row[0] for row in rows)}.")
    if not rows:
        return None
    comparison_id, record = rows[0]
    return _decode(store, comparison_id, record)


def comparisons_with(store: Store, session: str) -> list[Comparison]:
    """Return the comparisons in which a session is a candidate, newest first, passing over damaged ones."""
    with store.transaction() as db:
        query = "SELECT id, CAST(record AS BLOB) FROM comparisons WHERE instr(record, ?)"
        rows = db.execute(query, (session,)).fetchall()
    found = []
    for row in rows:
        with contextlib.suppress(DamagedItem):
            found.append(_decode(store, *row))
    return sorted((each for each in found if session in each.candidates), key=lambda each: -each.created)


def delete_comparison(store: Store, comparison_id: str) -> None:
    with store.transaction() as db:
        db.execute("DELETE FROM comparisons WHERE id = ?", (comparison_id,))


def _picks_key(comparison: Comparison, session: str) -> str:
    """Return the key under which a pick is stored. Each task of a comparison has a pick of its own."""
    task = comparison.candidates[session].prompt_digest
    first = min(comparison.candidates.values(), key=lambda candidate: candidate.number)
    if task == first.prompt_digest:
        return comparison.id
    return f"{comparison.id}/{task}"


def record_pick(store: Store, comparison: Comparison, session: str) -> None:
    """Store that the user has picked this candidate. A later pick replaces an earlier one."""
    session = comparison.credited(session)
    key = _picks_key(comparison, session)
    comparison.picked = session
    save_comparison(store, comparison)
    rows = []
    for candidate in _counted_entrants(comparison, session):
        result = candidate.result
        model = result.model_observed or result.model_requested
        has_won = result.id == session
        rows.append((key, result.agent, model, has_won))
    with store.transaction() as db:
        db.execute("DELETE FROM picks WHERE comparison = ?", (key,))
        db.executemany("INSERT INTO picks VALUES (?, ?, ?, ?)", rows)


def _counted_entrants(comparison: Comparison, picked: str) -> list[Candidate]:
    """Return those who win or lose by a pick. Winning against nobody does not count, nor does a mix of several."""
    if comparison.candidates[picked].is_selection:
        return []
    entrants = [each for each in comparison.rivals(picked) if not each.is_selection]
    if len(entrants) < 2:
        return []
    return entrants


def withdraw_pick(store: Store, comparison: Comparison, session: str) -> None:
    """Take the pick back, if it is this candidate's."""
    if comparison.picked == comparison.credited(session):
        comparison.picked = None
        save_comparison(store, comparison)
        with store.transaction() as db:
            db.execute("DELETE FROM picks WHERE comparison = ?", (_picks_key(comparison, session),))


def wins(store: Store) -> list[Wins]:
    """Return how often each agent and model has won, over the comparisons in which the user picked a winner."""
    with store.transaction() as db:
        query = "SELECT agent, model, sum(won), count(*) FROM picks GROUP BY 1, 2 ORDER BY 3 DESC, 4, 1, 2"
        return [Wins(*row) for row in db.execute(query)]
