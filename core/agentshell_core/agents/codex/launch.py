"""How a request becomes Codex's command line."""

import json

from ...model.request import Request
from ..adapter import Launch
from .strict_schema import strict


def launch(request: Request) -> Launch:
    if request.schema is not None and not request.best_effort:
        strict(request.schema)  # It raises if Codex cannot take it.
    trust = f'projects={{{json.dumps(request.cwd, ensure_ascii=False)}={{trust_level="trusted"}}}}'
    return Launch(["app-server", *(["-c", trust] if request.trust_workspace else [])])
