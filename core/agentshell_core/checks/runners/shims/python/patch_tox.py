"""Carries the shim into the commands that tox runs, whatever the project's `pass_env` and `set_env` say."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .recorder import Recorder


def patch(module: Any, recorder: Recorder) -> None:
    """Make each of tox's requests to run a command put the shim on that command's `PYTHONPATH`."""
    if recorder.is_inside_tests():
        return
    initialise = module.ExecuteRequest.__init__

    def initialise_with_shim(request: Any, *args: Any, **kwargs: Any) -> None:
        initialise(request, *args, **kwargs)
        with contextlib.suppress(Exception):
            entries = [entry for entry in request.env.get("PYTHONPATH", "").split(os.pathsep) if entry]
            if recorder.folder not in entries:
                request.env = {**request.env, "PYTHONPATH": os.pathsep.join([recorder.folder, *entries])}

    module.ExecuteRequest.__init__ = initialise_with_shim
