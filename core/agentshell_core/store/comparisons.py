"""This module stores and finds comparisons, and the user's picks among their candidates.

A comparison is stored whole, as one row of JSON. Anybody may read it. Only the holder of its `ComparisonLock` may
store it, which the engine's `ComparisonWriter` sees to.
"""

import contextlib
import sqlite3

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from ..model.checks import Check
from ..model.comparison import Candidate, Comparison
from ..model.errors import AgentShellError, DamagedItem, StoreError
from ..model.text import well_formed
from ..model.work import Wins
from ..workspace.git.changes import changes, patch
from ..workspace.worktree import snapshots
from ..workspace.worktree.snapshots import Snapshot
from . import later_turns
from .locks import comparisons_held_by_commands
from .store import Store, encode

# Raise this for any change but a new field with a default, upgrade the older rows in `_decode`, and add a fixture to
# tests/fixtures/comparisons/. A row without a version is of version 0, which differs only by such fields.
FORMAT_VERSION = 1
MAX_STORED_ANSWER = 200_000
MAX_STORED_PATCH = 1_000_000


class _StoredVersion(Struct):
    """This is the part of a stored comparison that every release can read."""

    format_version: int = 0


# Storing.


def save_comparison(store: Store, comparison: Comparison, *, erase_old_text: bool = False) -> None:
    """Store a comparison. With `erase_old_text`, what it held before is overwritten on the disk."""
    with store.transaction() as db:
        if erase_old_text:
            db.execute("PRAGMA secure_delete = ON")
        _write(db, comparison)


def save_with_pick(store: Store, comparison: Comparison, session: str) -> None:
    """Store a comparison in which this candidate was just picked or unpicked, and bring the table of wins into line."""
    key = _picks_key(comparison, session)
    rows = []
    if comparison.picked == session:
        for candidate in _counted_entrants(comparison, session):
            result = candidate.result
            model = result.model_observed or result.model_requested
            has_won = result.id == session
            rows.append((key, result.agent, model, has_won))
    with store.transaction() as db:
        _write(db, comparison)
        db.execute("DELETE FROM picks WHERE comparison = ?", (key,))
        db.executemany("INSERT INTO picks VALUES (?, ?, ?, ?)", rows)


def delete_comparison(store: Store, comparison_id: str) -> None:
    """Erase a comparison. Its picks still count in the table of wins."""
    with store.transaction() as db:
        db.execute("PRAGMA secure_delete = ON")
        db.execute("DELETE FROM comparisons WHERE id = ?", (comparison_id,))


def delete_damaged_with(store: Store, session: str) -> None:
    """Erase the damaged comparisons that name a session, since its words cannot be taken out of those."""
    for comparison_id, record in _rows_containing(store, session):
        try:
            _decode(comparison_id, record)
        except DamagedItem:
            delete_comparison(store, comparison_id)


def _write(db: sqlite3.Connection, comparison: Comparison) -> None:
    candidates = {key: abridged(each) for key, each in comparison.candidates.items()}
    stored = replace(comparison, candidates=candidates, progress=None, judging=None)
    # Deleting a session erases its prompt from the comparisons in which it is a candidate. It would miss this one.
    has_no_candidate_yet = not candidates
    if stored.ephemeral or has_no_candidate_yet:
        stored = _wordless(stored)
    record = encode({"format_version": FORMAT_VERSION, **asdict(stored)})
    db.execute("INSERT OR REPLACE INTO comparisons VALUES (?, ?)", (comparison.id, record))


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
    judgement = comparison.judgement and comparison.judgement.without_words()
    return replace(
        comparison, prompt="", candidates=candidates, base_check=base_check, comments=[], judgement=judgement
    )


# Reading.


def ids_starting_with(store: Store, prefix: str) -> list[str]:
    """Return the ids of a few of the comparisons whose id starts so."""
    with store.transaction() as db:
        rows = db.execute("SELECT id FROM comparisons WHERE substr(id, 1, length(?1)) = ?1 LIMIT 5", (prefix,))
        return [comparison_id for (comparison_id,) in rows]


def find_comparison(store: Store, comparison_id: str) -> Comparison | None:
    """Return the comparison with this whole id, brought up to its candidates' latest snapshots."""
    with store.transaction() as db:
        row = db.execute("SELECT CAST(record AS BLOB) FROM comparisons WHERE id = ?", (comparison_id,)).fetchone()
    if row is None:
        return None
    comparison = _decode(comparison_id, row[0])
    catch_up(store, comparison)
    return comparison


def comparisons_with(store: Store, session: str) -> list[Comparison]:
    """Return the comparisons in which a session is a candidate, newest first, passing over damaged ones."""
    found = [each for each in _readable_containing(store, session) if session in each.candidates]
    for comparison in found:
        catch_up(store, comparison)
    return sorted(found, key=lambda each: -each.created)


def ephemeral_comparisons(store: Store) -> list[Comparison]:
    """Return the comparisons that are stored only so that their candidates can be applied."""
    return [each for each in _readable_containing(store, '"ephemeral":true') if each.ephemeral]


def candidates_in_use_by_commands(store: Store) -> set[str]:
    """Return the candidates of the comparisons that a command such as `check` or `apply` is working on now."""
    query = "SELECT key FROM comparisons, json_each(record, '$.candidates') WHERE comparisons.id = ?"
    candidates: set[str] = set()
    for comparison_id in comparisons_held_by_commands(store.folder):
        with store.transaction() as db:
            candidates.update(key for (key,) in db.execute(query, (comparison_id,)))
    return candidates


def _rows_containing(store: Store, text: str) -> list[tuple[str, bytes]]:
    with store.transaction() as db:
        return db.execute("SELECT id, CAST(record AS BLOB) FROM comparisons WHERE instr(record, ?)", (text,)).fetchall()


def _readable_containing(store: Store, text: str) -> list[Comparison]:
    found = []
    for comparison_id, record in _rows_containing(store, text):
        with contextlib.suppress(DamagedItem):
            found.append(_decode(comparison_id, record))
    return found


def _decode(comparison_id: str, record: bytes) -> Comparison:
    """Read a row. One of a later release is refused, since storing it again would lose what we do not know."""
    try:
        version = msgspec.json.decode(record, type=_StoredVersion).format_version
        if version > FORMAT_VERSION:
            raise StoreError(
                f"Comparison {comparison_id} was written by a newer agentshell (format {version}). "
                "Upgrade agentshell to use it."
            )
        return msgspec.json.decode(record, type=Comparison)
    except (msgspec.DecodeError, UnicodeError):
        raise DamagedItem(f"comparison {comparison_id}") from None


# Candidates and their snapshots.


def pending_check(session: str) -> Check:
    """Return what stands in for the verdict of a candidate that has yet to be checked."""
    return Check(None, None, f"To check it, run: agentshell check {session}", pending=True)


def measured(candidate: Candidate, snapshot: Snapshot, check: str | None) -> Candidate:
    """Return the candidate with this snapshot's changes. If there is a `check`, its verdict is pending."""
    diff = patch(snapshot.objects, snapshot.base, snapshot.tree).decode(errors="replace")
    if len(diff) > MAX_STORED_PATCH:
        diff = diff[:MAX_STORED_PATCH] + "\n[… the rest is left out: save the patch to get it whole …]\n"
    unchecked = None
    if check:
        unchecked = pending_check(candidate.result.id)
    return replace(
        candidate,
        start=snapshot.start,
        target=well_formed(snapshot.target),
        base=snapshot.base,
        tree=snapshot.tree,
        changes=changes(snapshot.objects, snapshot.base, snapshot.tree),
        patch=diff,
        check=unchecked,
        not_held=list(map(well_formed, snapshot.not_held)),
        never_loaded=[],
        substance=None,
    )


def catch_up(store: Store, comparison: Comparison) -> None:
    """Bring each candidate up to its latest turn and its latest snapshot.

    A verdict is about one snapshot, so it goes when a later turn, in any process, has made another.
    """
    for session, candidate in comparison.candidates.items():
        worktree = candidate.result.workspace.worktree
        if not worktree:
            continue
        with contextlib.suppress(AgentShellError):
            snapshot = snapshots.find(store.folder, worktree)
            if not snapshot:
                continue
            has_other_files = snapshot.tree != candidate.tree or candidate.base not in (None, snapshot.base)
            had_succeeded = candidate.result.status == "succeeded"
            may_have_successor = has_other_files or snapshot.agent != candidate.result.agent
            with contextlib.suppress(StoreError):  # An open comparison does without the store.
                candidate = later_turns.caught_up(store, candidate, may_have_successor=may_have_successor)
            comparison.candidates[session] = candidate

            has_succeeded = candidate.result.status == "succeeded"
            awaits_first_check = has_succeeded and not had_succeeded and candidate.check is None
            if not (has_other_files or awaits_first_check):
                continue
            check_command = None
            if has_succeeded or candidate.check:
                check_command = comparison.check
            outdated = None
            if check_command:
                outdated = Check(None, None, "Its work has changed since.", pending=True)
            # The first assignment stands if git cannot measure the snapshot.
            comparison.candidates[session] = replace(candidate, check=outdated)
            comparison.candidates[session] = measured(candidate, snapshot, check_command)


# Picks.


def _picks_key(comparison: Comparison, session: str) -> str:
    """Return the key under which a pick is stored. Each first prompt in a comparison has a pick of its own."""
    prompt_digest = comparison.candidates[session].prompt_digest
    first = min(comparison.candidates.values(), key=lambda candidate: candidate.number)
    if prompt_digest == first.prompt_digest:
        return comparison.id
    return f"{comparison.id}/{prompt_digest}"


def _counted_entrants(comparison: Comparison, picked: str) -> list[Candidate]:
    """Return those who win or lose by a pick. Winning against nobody does not count, nor does a mix of several."""
    if not comparison.candidates[picked].has_one_author:
        return []
    entrants = [each for each in comparison.rivals(picked) if each.has_one_author]
    if len(entrants) < 2:
        return []
    return entrants


def wins(store: Store) -> list[Wins]:
    """Return how often each agent and model has won, over the comparisons in which the user picked a winner."""
    with store.transaction() as db:
        query = "SELECT agent, model, sum(won), count(*) FROM picks GROUP BY 1, 2 ORDER BY 3 DESC, 4, 1, 2"
        return [Wins(*row) for row in db.execute(query)]
