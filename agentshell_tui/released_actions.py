"""The action ids that a release has documented. A config that names one must load, even if the action is gone."""

_NAMES_BY_SCOPE = {
    "app": "help agents sessions health rules compare tasks new_task sandbox theme palette quit",
    "main": (
        "stop target request add next previous zoom isolation model effort restart close find unfold page_up "
        "page_down diff copy code export editor detach blind steer plan plans image undo compact instructions "
        "hand_over history"
    ),
    "prompt": "send newline clear complete earlier later",
    "pane": "up down page_up page_down top follow previous_fold next_fold fold copy",
    "request": "allow session always everywhere widen edit_rule allow_all refuse_all refuse reply",
    "agents": "back add model target close",
    "tasks": "back open request new elsewhere stop close",
    "sessions": "back resume scope agent fork export hand_over rename delete command up down",
    "health": "back live live_all live_model again mcp copy attach next previous",
    "mcp": "back add remove",
    "rules": "back access remove close_hole load save verify import_claude up down",
    "compare": (
        "back open apply view reply failure check review against pick send retries branch patch blind export wins clean"
    ),
    "plans": "back carry_out edit editor next previous",
    "diff": (
        "back next_hunk comment send choose apply files next_candidate previous_candidate edit mark_read find "
        "next_match previous_match previous_hunk next_file previous_file open range dismiss_comment "
        "choose_file drop_choices last_turn whitespace layout against reply failure review copy up down "
        "page_up page_down top bottom"
    ),
}

RELEASED_IDS = frozenset(f"{scope}.{name}" for scope, names in _NAMES_BY_SCOPE.items() for name in names.split())

# These actions have a new id. Keys that a config gives to the old one go to the new one.
SUCCESSORS = {
    "tasks.back": "sessions.back",
    "tasks.open": "sessions.resume",
    "tasks.request": "sessions.request",
    "tasks.new": "sessions.new",
    "tasks.elsewhere": "sessions.elsewhere",
    "tasks.stop": "sessions.stop",
    "tasks.close": "sessions.close",
}
