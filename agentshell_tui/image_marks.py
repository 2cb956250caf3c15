"""Images in the prompt. Each stands there as `[image: PATH]`, so that drafts and history keep it like any text."""

import os
import re
import shlex
from urllib.parse import unquote

_MARK = re.compile(r"\[image: (/[^\n]+?)\](?=\s|$|[.,;:!?)])")
_EXTENSIONS = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_MAX_PASTE = 20_000


def image_mark(path: str) -> str:
    return f"[image: {path}]"


def split_images(text: str) -> tuple[str, list[str]]:
    """The text, with only a name in each mark, and the paths."""
    paths = list(dict.fromkeys(_MARK.findall(text)))
    return _MARK.sub(lambda mark: image_mark(os.path.basename(mark[1])), text), paths


def pasted_images(pasted: str, cwd: str) -> list[str]:
    """The paths, if the paste is nothing but image files. A dropped one may be quoted, escaped or a URL."""
    if len(pasted) > _MAX_PASTE:
        return []
    try:
        as_words = shlex.split(pasted)
    except ValueError:
        as_words = []
    for names in (pasted.strip().splitlines(), as_words):
        plain = [unquote(name.removeprefix("file://")) if name.startswith("file://") else name for name in names]
        paths = [os.path.join(cwd, os.path.expanduser(name)) for name in plain if name.isprintable()]
        if len(paths) == len(names) and all(p.lower().endswith(_EXTENSIONS) and os.path.isfile(p) for p in paths):
            return paths
    return []
