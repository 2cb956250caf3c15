"""This module prints a comparison for `compare`, `check`, `judge` and `wait`, and gives their exit code."""

from collections.abc import Mapping

from agentshell_core.model import judge_words, scoreboard
from agentshell_core.model.by_test import tests_to_take
from agentshell_core.model.comparison import Candidate, Comparison
from agentshell_core.model.text import plural

from . import output
from .hints import command_line

_NONE_PASSED = 3  # The exit code.


def _scoreboard(comparison: Comparison, host: str | None) -> str:
    """Return the table of candidates, the decision, what to know before trusting it, and what to do next."""
    rows = [[*cells, candidate_id] for candidate_id, cells in scoreboard.rows(comparison).items()]
    header = [*scoreboard.header(comparison), "Id"]
    lines = [output.table([header, *rows]), "", comparison.decision_by_tests().reason]
    if comparison.judges_choice:
        lines.append(comparison.decision().reason)
    lines += judge_words.all_lines(comparison)
    standing = scoreboard.where_it_stands(comparison)
    if standing:
        lines.append(f"Branch: {standing}.")
    lines += comparison.caveats()
    lines += scoreboard.remarks(comparison)
    return "\n".join([*lines, *_next_steps(comparison, host)])


def _next_steps(comparison: Comparison, host: str | None) -> list[str]:
    """Return the commands that the user may want next. One who has picked a candidate needs no help to choose."""
    picked = comparison.picked
    if picked and picked in comparison.candidates:
        steps = [f"You picked {comparison.names()[picked]}, so the comparison's id means its work."]
    else:
        steps = _steps_to_choose(comparison, host)
    if not comparison.ephemeral:
        steps.append(f"Read them all: {command_line(host, 'export', comparison.id)}")
    return steps


def _steps_to_choose(comparison: Comparison, host: str | None) -> list[str]:
    steps = []
    winner = comparison.winner
    title = "the judge's choice" if comparison.judges_choice else "the winner"
    if winner and comparison.commits_behind(winner.standing):
        steps.append(f"Bring {title} up to date: {command_line(host, 'update', winner.result.id)}")
    if winner:
        steps.append(f"Keep {title}: {command_line(host, 'apply', winner.result.id)}")
        tests_by_rival = tests_to_take(winner, comparison.ranked())
        count = sum(len(names) for names in tests_by_rival.values())
        if count:
            taking = command_line(host, "apply", winner.result.id, "--with-tests")
            steps.append(f"Or with {plural(count, 'test')} by its rivals: {taking}")
    elif any(each.has_changes for each in comparison.candidates.values()):
        steps.append(f"Read one, and keep it: {command_line(host, 'diff', 'ID')}, {command_line(host, 'apply', 'ID')}")
    if not (winner or comparison.ephemeral or comparison.why_no_judge()):
        steps.append(f"Ask a judge: {command_line(host, 'judge', comparison.id, '-a', 'AGENT')}")
    return steps


def _has_plan(candidate: Candidate) -> bool:
    return candidate.result.is_plan and candidate.result.status == "succeeded"


def _plans(comparison: Comparison, host: str | None) -> str:
    """Return each agent's plan under its name, and last the agents that made none."""
    texts = []
    for candidate in sorted(comparison.ranked(), key=lambda each: not _has_plan(each)):
        result = candidate.result
        if _has_plan(candidate):
            texts.append(f"# {candidate.label}\n\n{result.final_text or result.response}")
        else:
            texts.append(f"# {candidate.label}\n\nNo plan: {result.status}. {result.reason or ''}".rstrip())
    texts.append(f"To choose one, and have it carried out:  {command_line(host, 'resume', comparison.id)}")
    return "\n\n".join(texts)


def print_judged(comparison: Comparison, host: str | None) -> int:
    """Print a comparison whose judge has just ended, and return the exit code. A failed judging is an error."""
    judgement = comparison.judgement
    if judgement and judgement.status == "failed":
        data = comparison.data() | {"suggested_check": None}
        message = judge_words.outcome(comparison, comparison.names())
        return output.fail(message, data, text=_scoreboard(comparison, host))
    return print_ranking(comparison, None, host)


def print_ranking(
    comparison: Comparison, suggested_check: str | None, host: str | None = None, more_data: Mapping[str, object] = {}
) -> int:
    """Print a comparison, and return the exit code: 0 if some candidate passed, whether or not one has won."""
    ranked = comparison.ranked()
    data = comparison.data() | {"suggested_check": suggested_check, **more_data}
    if any(map(_has_plan, ranked)):
        return output.succeed(data, _plans(comparison, host))

    board = ""
    if ranked:
        board = _scoreboard(comparison, host)
    if suggested_check:
        offer = command_line(host, "check", comparison.id, "--check", suggested_check)
        board += f"\nNo check has run. To rank them by their tests:  {offer}"
    if any(each.passed for each in ranked):
        return output.succeed(data, board)
    if not any(each.result.status == "succeeded" for each in ranked):
        return output.fail("No agent ran to its end.", data, text=board)
    if comparison.is_check_blind:
        return output.fail("The check cannot see the worktrees.", data, _NONE_PASSED, text=board)
    return output.fail("No candidate passed its check.", data, _NONE_PASSED, text=board)
