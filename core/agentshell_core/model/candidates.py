"""This module makes a candidate out of a session's transcript."""

import hashlib

from msgspec.structs import replace

from . import costs
from .comparison import Candidate, Comparison
from .record import SessionRecord
from .result import Result, TurnTrees
from .transcript import Transcript

_SUMMED_FIGURES = ("input_tokens", "output_tokens", "cost", "estimated_cost", "duration")


def candidate_of(record: SessionRecord, transcript: Transcript, prompt_digest: str, turns_before: int = 0) -> Candidate:
    """Return a session's candidate, not yet measured. Its first `turns_before` results belong to earlier rounds."""
    result = replace(_last_that_stands(transcript), response=transcript.response(), final_text=transcript.final_text())
    candidate = Candidate(
        result,
        prompt_digest=prompt_digest,
        number=record.position + 1,
        turns_before=turns_before,
        session_updated=record.updated,
    )
    return with_figures_of(candidate, results_in_round(transcript, turns_before))


def results_in_round(transcript: Transcript, turns_before: int) -> list[Result]:
    """Return a session's results without those of earlier rounds, or all of them if it has no others."""
    return transcript.results[turns_before:] or transcript.results


def with_figures_of(candidate: Candidate, results: list[Result]) -> Candidate:
    """Return the candidate with the summed figures of these turns, in place of those that it had."""
    turns_that_ran = sum(each.duration is not None for each in results)
    return replace(
        candidate,
        result=_summed(results, candidate.result),
        rounds=turns_that_ran or 1,
        spent_on_turns=costs.total_of_turns(results),
    )


def _last_that_stands(transcript: Transcript) -> Result:
    """Return the last result. A turn that was taken back, as that of a failed update is, does not count."""
    last = transcript.results[-1]
    standing = transcript.standing
    if standing and last is transcript.result_of(transcript.turns):
        return transcript.result_of(standing[-1]) or last
    return last


def _summed(results: list[Result], last: Result) -> Result:
    """Return the last result, with the figures and the tool calls of all. A figure that one turn lacks is unknown."""
    turns_that_ran = [each for each in results if each.duration is not None]
    totals: dict[str, float | None] = {}
    for figure in _SUMMED_FIGURES:
        values = [getattr(each, figure) for each in turns_that_ran]
        totals[figure] = None
        if values and None not in values:
            totals[figure] = round(sum(values), 10)
    times_to_first_text = (each.time_to_first_text for each in results if each.time_to_first_text)
    totals["time_to_first_text"] = next(times_to_first_text, None)
    tools = [tool for each in results for tool in each.tools]
    return replace(last, tools=tools, **totals)


def with_work_in_own_files(candidate: Candidate, work: TurnTrees | None, earlier: Candidate | None) -> Candidate:
    """Give the candidate the agent's own changes in the user's files. A turn that changed nothing keeps the verdict."""
    if work is None:
        return candidate
    if earlier and earlier.base and earlier.tree and candidate.result.trees is None:
        work = TurnTrees(earlier.base, earlier.tree)  # It may have been checked with the user's later edits.
    candidate = replace(candidate, base=work.before, tree=work.after, check=None)
    if earlier and earlier.tree == work.after and earlier.check and earlier.check.passed is not None:
        return replace(candidate, check=earlier.check)
    return candidate


def digest_of(comparison: Comparison, prompt: str) -> str:
    """Return what rivals have in common. It is salted, since an ephemeral comparison must not give its prompt away."""
    words = " ".join(prompt.split())
    salted = f"{comparison.id} {words}".encode(errors="replace")
    return hashlib.sha256(salted).hexdigest()[:12]


def prompt_it_entered_with(comparison: Comparison, transcript: Transcript) -> str:
    """Return the prompt that brought a session into a comparison, if it was killed before it became a candidate."""
    prompts = [transcript.prompt_of(turn).text for turn in range(1, transcript.turns + 1)]
    if comparison.prompt in prompts or not prompts:
        return comparison.prompt
    return prompts[0]
