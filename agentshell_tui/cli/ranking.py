"""A comparison as `compare`, `check` and `wait` print it, and its exit code."""

import shlex

from agentshell_core.model import scoreboard
from agentshell_core.model.comparison import Comparison
from agentshell_core.model.ranking import SUMMARY

from . import output


def _scoreboard(comparison: Comparison, host_flag: list[str]) -> str:
    ranked = comparison.ranked()
    rows = [[*scoreboard.row(comparison, each), each.result.id] for each in ranked]
    lines = [
        output.table([[*scoreboard.header(comparison), "Id"], *rows]),
        "",
        comparison.why() or SUMMARY,
        *comparison.caveats(),
    ]
    lines += [f"{each.label}: {remark}" for each in ranked for remark in scoreboard.remarks(comparison, each)]
    if ranked[0].good and ranked[0].changes and ranked[0].changes.files:
        lines.append(f"Keep the first:  {shlex.join(['agentshell', 'apply', ranked[0].result.id, *host_flag])}")
    if not comparison.ephemeral:
        lines.append(f"Read them all:   {shlex.join(['agentshell', 'export', comparison.id, *host_flag])}")
    return "\n".join(lines)


def print_ranking(comparison: Comparison, suggested_check: str | None, host: str | None = None) -> int:
    host_flag = ["--host", host] if host else []
    ranked, data = comparison.ranked(), comparison.data() | {"suggested_check": suggested_check}
    board = _scoreboard(comparison, host_flag) if ranked else ""
    if plans := [each for each in ranked if each.result.is_plan and each.result.status == "succeeded"]:
        texts = [f"# {each.label}\n\n{each.result.final_text or each.result.response}" for each in plans]
        texts += [
            f"# {each.label}\n\nNo plan: {each.result.status}. {each.result.reason or ''}".rstrip()
            for each in ranked
            if each not in plans
        ]
        opening = shlex.join(["agentshell", "resume", comparison.id, *host_flag])
        return output.succeed(data, "\n\n".join([*texts, f"To choose one, and have it carried out:  {opening}"]))
    if suggested_check:
        offer = shlex.join(["agentshell", "check", comparison.id, "--check", suggested_check, *host_flag])
        board += f"\nNo check has run. To rank them by their tests:  {offer}"
    if any(each.passed for each in ranked):
        return output.succeed(data, board)
    if not any(each.result.status == "succeeded" for each in ranked):
        return output.fail("No agent ran to its end.", data, text=board)
    blind = comparison.sight == "blind"
    return output.fail(
        "The check cannot see the worktrees." if blind else "No candidate passed its check.", data, 3, text=board
    )
