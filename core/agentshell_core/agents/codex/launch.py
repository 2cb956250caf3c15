"""Builds Codex's command line for a request. Most settings are not in it: the driver sends them."""

import json

from ...model.request import Request
from ..adapter import Launch
from .strict_schema import strict


def launch(request: Request) -> Launch:
    if request.schema is not None and not request.best_effort:
        strict(request.schema)  # It raises if Codex cannot take it.
    args = ["app-server"]
    if request.trust_workspace:
        folder = json.dumps(request.cwd, ensure_ascii=False)
        args += ["-c", f'projects={{{folder}={{trust_level="trusted"}}}}']
    return Launch(args)
