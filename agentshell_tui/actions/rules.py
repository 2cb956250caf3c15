"""The actions of the rules screen: changing the access level and the rules, and saving or verifying them."""

import asyncio
from collections import Counter
from typing import get_args

from agentshell_core.model.commands.rules import BuildPolicy, ListPolicies, VerifyPolicy
from agentshell_core.model.commands.task_rules import (
    AddRules,
    LoadPolicy,
    RevokeGrant,
    SaveTaskPolicy,
    SetAccess,
    SetSandbox,
)
from agentshell_core.model.result import Verified
from agentshell_core.model.rules import ACCESS_LEVELS, Grant, Policy

from ..action_types import MOVING, Action, ActionGroup
from ..screens.dialogs import ChoiceDialog, InfoDialog, LineDialog, ask, confirm
from ..screens.rules.explanations import LEVEL_DESCRIPTIONS
from ..screens.rules.screen import RulesScreen
from ..screens.rules.table import columns_of

_IS_THE_REPOSITORYS = "This rule is the repository's. It can be changed only in .agentshell.toml."
_IS_TYPING = "First press Enter to keep what you typed, or Esc to drop it."


def is_typing(screen: RulesScreen) -> str | None:
    if screen.field_use == "rule" and screen.field.value.strip():
        return _IS_TYPING
    return None


def not_removable(screen: RulesScreen) -> str | None:
    row = screen.chosen
    if row is None or row.rule is None:
        return "Choose a rule with the arrow keys."
    if row.is_from_repository:
        return _IS_THE_REPOSITORYS
    return is_typing(screen)


def not_editable(screen: RulesScreen) -> str | None:
    row = screen.chosen
    if row and row.is_from_repository:
        return _IS_THE_REPOSITORYS
    if row and row.grant:
        return f"This is your answer to a request. {screen.key('rules.remove')} removes it, and you are asked again."
    return is_typing(screen)


def no_hole_to_close(screen: RulesScreen) -> str | None:
    if screen.chosen is None or screen.chosen.closing_rule is None:
        return "No further rule would close a gap in this one."
    return is_typing(screen)


def sandbox_is_on(screen: RulesScreen) -> str | None:
    if screen.bench.policy.sandbox:
        return f"The sandbox is on. {screen.key('app.sandbox')} switches it off."
    return None


def go_back(screen: RulesScreen) -> None:
    if screen.field_use:
        screen.close_field()
    else:
        screen.go_back()


def edit(screen: RulesScreen) -> None:
    """Change the chosen rule or the access level. On the last line, add a rule."""
    row = screen.chosen
    if row and row.rule is None:
        screen.ui.attempt(choose_access(screen))
    else:
        screen.open_rule_field(row)


async def choose_access(screen: RulesScreen) -> None:
    bench = screen.bench
    choices = [([(f"{level:<9}", "bold"), (words, "")], level) for level, words in LEVEL_DESCRIPTIONS.items()]
    level = await ask(screen, ChoiceDialog("Access", choices, start=ACCESS_LEVELS.index(bench.policy.access)))
    if level:
        await screen.call(SetAccess(bench.task.id, level))


def remove(screen: RulesScreen) -> None:
    row = screen.chosen
    if row and row.grant:
        screen.ui.attempt(_take_back_answer(screen, row.grant))
    elif row and row.line:
        screen.ui.attempt(screen.remove_rule(row, row.line))


async def _take_back_answer(screen: RulesScreen, grant: Grant) -> None:
    await screen.call(RevokeGrant(screen.bench.task.id, grant))
    screen.notify(f"Removed allow {grant.rule}.")
    screen.read_again()


async def close_hole(screen: RulesScreen) -> None:
    """Add the deny that closes the chosen row's gap."""
    rule = screen.chosen.closing_rule if screen.chosen else None
    if rule:
        await screen.call(AddRules(screen.bench.task.id, [("deny", rule)]))


async def switch_sandbox_on(screen: RulesScreen) -> None:
    await screen.call(SetSandbox(screen.bench.task.id, True))
    screen.notify("From each pane's next turn, every agent can write only in its workspace. The network stays open.")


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
    screen.read_again()  # The rules of the policy `default` hold everywhere.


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
    screen.read_again()


async def import_claude(screen: RulesScreen) -> None:
    imported, skipped = await screen.call(BuildPolicy(screen.bench.cwd, import_claude=True))
    await screen.call(AddRules(screen.bench.task.id, imported.lines()))
    counts = f"{len(imported.allow)} allows, {len(imported.ask)} asks and {len(imported.deny)} denies"
    screen.notify(f"Imported {counts}, not yet saved.")
    if skipped:
        await ask(screen, InfoDialog("Not imported", [(f"{entry}\n", "") for entry in skipped]))


def go_up(screen: RulesScreen) -> None:
    screen.step(-1)


def go_down(screen: RulesScreen) -> None:
    screen.step(1)


ACTIONS = ActionGroup(
    RulesScreen,
    "Rules",
    [
        Action("back", "escape", "Close the field, or go back", go_back, footer="Back", section=MOVING),
        Action("add", "plus", "Add a rule", RulesScreen.open_rule_field, unavailable=is_typing, footer="Add"),
        Action("edit", "e", "Edit the rule. Enter does too", edit, unavailable=not_editable, footer="Edit"),
        Action("remove", "x", "Remove the rule", remove, unavailable=not_removable, footer="Remove"),
        Action(
            "try",
            "T",
            "See what would happen to a command, a path or a URL",
            RulesScreen.open_trial_field,
            unavailable=is_typing,
            footer="Try",
        ),
        Action("load", "", "Load a preset or a saved policy", load_policy, footer="Presets", slash="presets"),
        Action("save", "", "Save as a named policy", save_policy, footer="Save"),
        Action(
            "close_hole", "f", "Add the deny that closes the gap", close_hole, unavailable=no_hole_to_close, slash="fix"
        ),
        Action(
            "sandbox", "b", "Switch the sandbox on", switch_sandbox_on, unavailable=sandbox_is_on, slash="sandbox-on"
        ),
        Action("access", "", "Choose the access level", choose_access),
        Action("refresh", "r", "Read the project's files and rules again", RulesScreen.read_again),
        Action("verify", "", "Have the installed CLIs try to break these rules, at no cost", verify),
        Action("import_claude", "", "Import your Claude Code allow and deny lists", import_claude),
        Action("up", "up", "Go to the previous rule", go_up, section=MOVING),
        Action("down", "down", "Go to the next rule", go_down, section=MOVING),
    ],
)
