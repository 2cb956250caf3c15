"""The actions of the rules screen: changing the access level and the rules, and saving or verifying them."""

import asyncio
from collections import Counter
from typing import get_args

from agentshell_core.model.commands.rules import BuildPolicy, ListPolicies, VerifyPolicy
from agentshell_core.model.commands.task_rules import (
    AddRules,
    LoadPolicy,
    RemoveRule,
    RevokeGrant,
    SaveTaskPolicy,
    SetAccess,
)
from agentshell_core.model.result import Verified
from agentshell_core.model.rules import ACCESS_LEVELS, Policy, Rule

from ..action_types import Action, ActionGroup
from ..screens.dialogs import ChoiceDialog, InfoDialog, LineDialog, ask, confirm
from ..screens.rules.explanations import LEVEL_DESCRIPTIONS
from ..screens.rules.screen import RulesScreen
from ..screens.rules.table import RuleRow, columns_of


def not_removable(screen: RulesScreen) -> str | None:
    row = screen.chosen
    if row is None or row.rule is None or row.is_from_repository:
        return "Choose one of your own rules with the arrow keys. A repository's denies always hold."
    return None


def no_hole_to_close(screen: RulesScreen) -> str | None:
    if _rule_that_closes_hole(screen.chosen) is None:
        return "No rule would close a hole in this row."
    return None


def go_back(screen: RulesScreen) -> None:
    typed = screen.rule_field.value
    if typed.strip():
        screen.notify(f"{typed!r} was not added: Enter adds a rule.", severity="warning")
    screen.go_back()


async def choose_access(screen: RulesScreen) -> None:
    bench = screen.bench
    choices = [([(f"{level:<9}", "bold"), (words, "")], level) for level, words in LEVEL_DESCRIPTIONS.items()]
    level = await ask(screen, ChoiceDialog("Access", choices, start=ACCESS_LEVELS.index(bench.policy.access)))
    if level:
        await screen.call(SetAccess(bench.task.id, level))


def remove(screen: RulesScreen) -> None:
    if screen.chosen:
        screen.ui.attempt(_remove_row(screen, screen.chosen))


async def _remove_row(screen: RulesScreen, row: RuleRow) -> None:
    task_id = screen.bench.task.id
    if row.grant:
        await screen.call(RevokeGrant(task_id, row.grant))
        screen.redraw()
    elif row.line:
        saved_policy = await screen.call(RemoveRule(task_id, *row.line))
        if saved_policy:
            screen.notify(f"Removed from the saved policy {saved_policy} too.")
        elif row.is_from_default:
            screen.notify("It holds until you save the policy default without it.", severity="warning")


def _rule_that_closes_hole(row: RuleRow | None) -> Rule | None:
    if row is None:
        return None
    for enforcement in row.cells.values():
        if enforcement and enforcement.fix:
            return Rule(enforcement.fix)
    return None


def close_hole(screen: RulesScreen) -> None:
    """Add the deny that closes the chosen row's hole, along with the rule that is being typed."""
    rule = _rule_that_closes_hole(screen.chosen)
    if rule:
        typed = screen.rule_field.value if screen.typed_line else ""
        screen.ui.attempt(screen.add_rules(typed, ("deny", rule)))


def _summarise(policy: Policy) -> str:
    parts: list[str] = [policy.access]
    if policy.sandbox:
        parts.append("sandbox")
    parts += [f"ask {rule}" for rule in policy.ask]
    parts += [f"deny {rule}" for rule in policy.deny]
    return ", ".join(parts)


async def load_policy(screen: RulesScreen) -> None:
    policies = await screen.call(ListPolicies())
    choices = [([(f"{name:<15}", "bold"), (_summarise(policy), "muted")], name) for name, policy in policies.items()]
    chosen = await ask(screen, ChoiceDialog("Load a policy", choices))
    if chosen:
        await screen.call(LoadPolicy(screen.bench.task.id, chosen))


async def save_policy(screen: RulesScreen) -> None:
    task = screen.bench.task
    body = "The UI starts with the policy named default, whose denies hold everywhere. Use others with --policy NAME."
    name = await ask(screen, LineDialog("Save this policy as", task.state.policy_name or "default", body))
    if not name:
        return
    wanted = name.strip().lower()
    is_taken = wanted in map(str.lower, await screen.call(ListPolicies()))
    is_the_one_in_use = wanted == (task.state.policy_name or "").strip().lower()
    if is_taken and not is_the_one_in_use:
        warning = "There is already a policy of this name. Its rules would be lost."
        if not await confirm(screen, f"Replace the policy {name}?", warning, "Replace it"):
            return
    await screen.call(SaveTaskPolicy(task.id, name, replaces=is_taken))
    screen.notify(f"Saved the policy {name}.")


async def verify(screen: RulesScreen) -> None:
    """Have each column's CLI try to break its rules, and report how many rows held."""
    ui = screen.ui
    bench = screen.bench
    ui.notify("The installed CLIs are trying to break these rules. That takes up to a minute.")
    check = bench.comparison.check
    commands = [VerifyPolicy(column.policy, column.agent, bench.cwd, check) for column in columns_of(bench)]
    reports = await asyncio.gather(*(bench.client.call(command) for command in dict.fromkeys(commands)))
    counts = Counter(row.verified for report in reports for row in report.rows)
    summary = ", ".join(f"{counts[word]} {word}" for word in get_args(Verified))
    has_failures = any(report.failures for report in reports)
    ui.notify(f"Rows verified: {summary}.", severity="error" if has_failures else "information", timeout=15)
    bench.changed()


async def import_claude(screen: RulesScreen) -> None:
    imported, skipped = await screen.call(BuildPolicy(screen.bench.cwd, import_claude=True))
    await screen.call(AddRules(screen.bench.task.id, imported.lines()))
    counts = f"{len(imported.allow)} allows, {len(imported.ask)} asks and {len(imported.deny)} denies"
    screen.notify(f"Imported {counts}, not yet saved.")
    if skipped:
        await ask(screen, InfoDialog("Not imported", [(f"{entry}\n", "") for entry in skipped]))


def go_up(screen: RulesScreen) -> None:
    screen.grid.action_cursor_up()


def go_down(screen: RulesScreen) -> None:
    screen.grid.action_cursor_down()


ACTIONS = ActionGroup(
    RulesScreen,
    "Rules",
    [
        Action("back", "escape", "Go back", go_back, footer="Back"),
        Action("access", "ctrl+t", "Choose the access level", choose_access, footer="Access"),
        Action(
            "remove",
            "ctrl+x",
            "Remove the rule, or revoke the grant",
            remove,
            unavailable=not_removable,
            footer="Remove",
        ),
        Action(
            "close_hole",
            "ctrl+g",
            "Add the rule that closes the hole",
            close_hole,
            unavailable=no_hole_to_close,
            footer="Close hole",
        ),
        Action("load", "ctrl+o", "Load a preset or a saved policy", load_policy, footer="Load"),
        Action("save", "ctrl+k", "Save as a named policy", save_policy, footer="Save"),
        Action(
            "verify", "alt+v", "Have the installed CLIs try to break these rules, at no cost", verify, footer="Verify"
        ),
        Action("import_claude", "ctrl+y", "Import your Claude Code allow and deny lists", import_claude),
        Action("up", "up", "Go to the previous rule", go_up),
        Action("down", "down", "Go to the next rule", go_down),
    ],
)
