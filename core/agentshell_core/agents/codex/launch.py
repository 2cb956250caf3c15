"""How a request becomes Codex's command line."""

import json

from ...model.request import Request
from ..adapter import Launch


def launch(request: Request) -> Launch:
    trust = f'projects={{{json.dumps(request.cwd, ensure_ascii=False)}={{trust_level="trusted"}}}}'
    return Launch(["app-server", *(["-c", trust] if request.trust_workspace else [])])
