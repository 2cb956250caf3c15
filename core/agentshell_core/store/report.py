"""A comparison, or any group of panes, as one document."""

from collections.abc import Sequence
from typing import Any

from ..model import figures, scoreboard
from ..model.comparison import Candidate, Comparison
from ..model.record import SessionRecord
from ..model.transcript import Transcript
from .catalog import Catalog
from .export import Exporter
from .markdown import as_typed, contained, details, literal, table

Sessions = Sequence[tuple[SessionRecord, Transcript]]


def sessions_of(catalog: Catalog, comparison: Comparison) -> Sessions:
    """A candidate's session may have gone on into a later comparison, or been deleted."""
    records = {record.id: record for each in comparison.candidates for record in catalog.store.find(each)}
    records |= {record.id: record for record in catalog.store.sessions(comparison=comparison.id)}
    return [(each, Transcript.of(catalog.events(each))) for each in sorted(records.values(), key=lambda r: r.position)]


def markdown(exporter: Exporter, sessions: Sessions, comparison: Comparison | None = None) -> str:
    if comparison is None and len(sessions) == 1:
        return exporter.document(exporter.session(*sessions[0]))
    parts = _summary(exporter, comparison) if comparison and comparison.candidates else ["# Sessions"]
    candidates = {each.result.id: each for each in comparison.ranked()} if comparison else {}
    for record, transcript in sessions:
        parts += exporter.session(record, transcript, level=2)
        if candidate := candidates.get(record.id):
            parts += _work(exporter, candidate)
    for selection in (each for each in candidates.values() if each.is_selection):
        heading = f"## {literal(selection.label)} ({selection.result.id})"
        parts += [heading, contained(selection.result.response), *_work(exporter, selection)]
    return exporter.document(parts)


def _work(exporter: Exporter, candidate: Candidate) -> list[str]:
    parts = []
    if candidate.patch:
        parts += ["### Changes", literal(f"Snapshot {candidate.tree}"), exporter.code(candidate.patch, "diff")]
    if candidate.check and exporter.tool_output:
        parts.append(details(f"Check: {candidate.check.verdict}", exporter.code(candidate.check.output, "text")))
    return parts


def _summary(exporter: Exporter, comparison: Comparison) -> list[str]:
    ranked = comparison.ranked()
    parts = [
        f"# Comparison {comparison.id}",
        literal(f"{figures.timestamp(comparison.created)}, in {comparison.cwd}"),
        as_typed(exporter.safe(comparison.prompt)),
        "## Scoreboard",
        table(scoreboard.header(comparison), [scoreboard.row(comparison, each) for each in ranked]),
    ]
    notes = [
        *filter(None, [comparison.why()]),
        *([f"Check: {comparison.check}"] if comparison.check else []),
        *comparison.caveats(),
    ]
    notes += [f"{each.label}: {remark}" for each in ranked for remark in scoreboard.remarks(comparison, each)]
    notes += [f"Picked: {each.label}." for each in ranked if each.result.id == comparison.picked]
    return [*parts, "\n".join(f"- {literal(exporter.safe(note), 1000)}" for note in notes)]


def data(exporter: Exporter, sessions: Sessions, comparison: Comparison | None = None) -> dict[str, Any]:
    each = [exporter.data(*session) for session in sessions]
    if comparison is None and len(sessions) == 1:
        return each[0]
    return dict(exporter.masked(comparison.data()) if comparison else {}) | {"sessions": each}
