"""The question whether to trust a repository's own settings."""

from collections.abc import Sequence

from agentshell_core.model.text import tilde
from agentshell_core.model.trust import ActiveFile

from ..render.rows import Span
from .preview import PreviewDialog


class TrustDialog(PreviewDialog[bool]):
    """Shows all that the files would run, and answers whether the user trusts them.

    The cursor starts on the refusal, so that a second Enter after the prompt trusts nothing.
    """

    DEFAULT_CSS = """
    TrustDialog > Vertical { width: 100; }
    TrustDialog #text { max-height: 45vh; }
    """

    def __init__(self, root: str, files: Sequence[ActiveFile]) -> None:
        choices = [("Go on without them", False), ("Trust these files as they are now", True)]
        body = (
            f"These files in {tilde(root)} can start programs as you, or send an agent's requests elsewhere."
            " The repository's instructions and denies apply either way."
        )
        super().__init__("Trust this repository?", _effects_of(files), choices, body)


def _effects_of(files: Sequence[ActiveFile]) -> list[Span]:
    """List each file, and below it what it would run."""
    spans: list[Span] = []
    for file in files:
        if spans:
            spans.append(("\n", ""))
        spans.append((file.heading, "primary"))
        spans += [(f"\n  {line}", "") for line in file.effect_lines]
    return spans
