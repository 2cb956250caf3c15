"""Comparisons and the user's picks in the store."""

import contextlib
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..model.checks import Check
from ..model.comparison import Candidate, Comparison
from ..model.errors import AgentShellError, DamagedItem, UsageError
from ..model.text import well_formed
from ..model.work import Wins
from ..workspace import snapshots
from ..workspace.changes import changes, patch
from ..workspace.snapshots import Snapshot
from .store import Store, encode

MAX_STORED_ANSWER = 200_000
MAX_STORED_PATCH = 1_000_000


def abridged(candidate: Candidate) -> Candidate:
    response = candidate.result.response
    if len(response) <= MAX_STORED_ANSWER + 100:  # Room for the line that says it was cut.
        return candidate
    ending = f"[… the whole answer is in session {candidate.result.id} …]\n\n{response[-MAX_STORED_ANSWER:]}"
    final_text = candidate.result.final_text if len(candidate.result.final_text) <= MAX_STORED_ANSWER else ending
    return replace(candidate, result=replace(candidate.result, response=ending, final_text=final_text))


def _wordless(comparison: Comparison) -> Comparison:
    """Only what `apply` needs to find the winner."""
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
    candidates = {key: abridged(each) for key, each in list(comparison.candidates.items())}
    stored = replace(comparison, candidates=candidates, progress=None)
    record = encode(_wordless(stored) if stored.ephemeral else stored)
    with store.transaction() as db:
        db.execute("INSERT OR REPLACE INTO comparisons VALUES (?, ?)", (comparison.id, record))


def measured(candidate: Candidate, snapshot: Snapshot, check: str | None) -> Candidate:
    """The candidate with this snapshot, which is unchecked until it is checked."""
    diff = patch(snapshot.objects, snapshot.base, snapshot.tree).decode(errors="replace")
    if len(diff) > MAX_STORED_PATCH:
        diff = diff[:MAX_STORED_PATCH] + "\n[… the rest is left out: save the patch to get it whole …]\n"
    unchecked = Check(None, None, f"To check it, run: agentshell check {candidate.result.id}", pending=True)
    return replace(
        candidate,
        base=snapshot.base,
        tree=snapshot.tree,
        changes=changes(snapshot.objects, snapshot.base, snapshot.tree),
        patch=diff,
        check=unchecked if check else None,
        not_held=list(map(well_formed, snapshot.not_held)),
        never_loaded=[],
        substance=None,
    )


def catch_up(data: Path, comparison: Comparison) -> None:
    """A verdict is about one snapshot, so it goes when a later turn, in any process, has made another."""
    for session, candidate in comparison.candidates.items():
        with contextlib.suppress(AgentShellError):
            path = candidate.result.workspace.worktree
            snapshot = snapshots.find(data, path) if path else None
            if snapshot and snapshot.tree != candidate.tree:
                checked = comparison.check if candidate.result.status == "succeeded" or candidate.check else None
                unknown = Check(None, None, "Its work has changed since.", pending=True) if checked else None
                comparison.candidates[session] = replace(candidate, check=unknown)  # Stands if git cannot say more.
                comparison.candidates[session] = measured(candidate, snapshot, checked)


def _decode(store: Store, comparison_id: str, record: bytes) -> Comparison:
    try:
        comparison = msgspec.json.decode(record, type=Comparison)
    except (msgspec.DecodeError, UnicodeError):
        raise DamagedItem(f"comparison {comparison_id}") from None
    catch_up(store.folder, comparison)
    return comparison


def find_comparison(store: Store, reference: str) -> Comparison | None:
    """By its id or a unique prefix of it."""
    with store.transaction() as db:
        query = """SELECT id, CAST(record AS BLOB) FROM comparisons
            WHERE ?1 != '' AND substr(id, 1, length(?1)) = ?1 LIMIT 5"""
        rows = db.execute(query, (reference.strip().lower(),)).fetchall()
    if len(rows) > 1:
        raise UsageError(f"{reference!r} fits several comparisons: {', '.join(row[0] for row in rows)}.")
    return _decode(store, *rows[0]) if rows else None


def comparisons_with(store: Store, session: str) -> list[Comparison]:
    """Newest first. Damaged ones are passed over."""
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
    """Each task of a comparison has a pick of its own."""
    task, first = comparison.candidates[session].task, min(comparison.candidates.values(), key=lambda c: c.number)
    return comparison.id if task == first.task else f"{comparison.id}/{task}"


def record_pick(store: Store, comparison: Comparison, session: str) -> None:
    """A later pick replaces an earlier one. Winning against nobody does not count, nor does a mix of several."""
    session = comparison.credited(session)
    comparison.picked, key = session, _picks_key(comparison, session)
    save_comparison(store, comparison)
    rivals = [] if comparison.candidates[session].is_selection else comparison.rivals(session)
    results = [each.result for each in rivals if not each.is_selection]
    picks = [(key, each.agent, each.model_observed or each.model_requested, each.id == session) for each in results]
    with store.transaction() as db:
        db.execute("DELETE FROM picks WHERE comparison = ?", (key,))
        db.executemany("INSERT INTO picks VALUES (?, ?, ?, ?)", picks if len(picks) > 1 else [])


def withdraw_pick(store: Store, comparison: Comparison, session: str) -> None:
    if comparison.picked == comparison.credited(session):
        comparison.picked = None
        save_comparison(store, comparison)
        with store.transaction() as db:
            db.execute("DELETE FROM picks WHERE comparison = ?", (_picks_key(comparison, session),))


def wins(store: Store) -> list[Wins]:
    """Over the comparisons in which the user picked a winner."""
    with store.transaction() as db:
        query = "SELECT agent, model, sum(won), count(*) FROM picks GROUP BY 1, 2 ORDER BY 3 DESC, 4, 1, 2"
        return [Wins(*row) for row in db.execute(query)]
