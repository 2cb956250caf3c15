"""With a focus, keeps unittest's discovery from importing the files that hold no chosen test."""

from __future__ import annotations

import fnmatch
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .recorder import Recorder


def patch(module: Any, recorder: Recorder) -> None:
    """Make `unittest.loader` treat the other files as if their names did not match its pattern."""
    if recorder.files_to_load is None:
        return
    chosen_names = [os.path.basename(file) for file in recorder.files_to_load]
    matches = module.TestLoader._match_path

    def matches_and_is_chosen(loader: Any, name: str, path: str, pattern: str) -> bool:
        if not matches(loader, name, path, pattern):
            return False
        # A chosen file that discovery would not find, such as one with doctests, is loaded by some other file.
        finds_all = all(fnmatch.fnmatch(chosen, pattern) for chosen in chosen_names)
        return recorder.is_inside_tests() or not finds_all or recorder.must_load(path)

    module.TestLoader._match_path = matches_and_is_chosen
