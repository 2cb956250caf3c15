"""The adapter for Antigravity."""

from ..adapter import Adapter
from ..trust.declarations import ProjectFiles, json_settings
from .driver import AntigravityDriver
from .launch import launch, rate

ADAPTER = Adapter(
    protocol="antigravity",
    label="Antigravity",
    launch=launch,
    driver=AntigravityDriver,
    rate=rate,
    options=("model", "effort", "resume", "add_dirs", "schema", "trust_workspace"),
    efforts=("low", "medium", "high"),
    executable="agy",
    bin_variable="AGY_BIN",
    prompt_via="argument",
    install="see https://antigravity.google",
    sign_in="agy",
    reopen=("--conversation", "{}"),
    lists_models=True,
    project_files=(
        ProjectFiles(".agent/*.json", json_settings()),
        ProjectFiles(".agents/*.json", json_settings()),
        ProjectFiles(".agent/plugins/**/*.json", json_settings()),
        ProjectFiles(".agents/plugins/**/*.json", json_settings()),
    ),
    settings_files=(".agent",),
)
