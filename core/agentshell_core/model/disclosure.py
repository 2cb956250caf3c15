"""This module describes the text that we put into a prompt ourselves, before and after the rules have screened it."""

from msgspec import Struct

from .text import some

_MAX_NAMED = 20


class Excerpt(Struct, frozen=True):
    """An excerpt is a diff, a check's output, a quote or a part of a transcript, with what is known of its origin."""

    text: str
    paths: tuple[str, ...] = ()  # It shows these files. A relative path starts at the project's root.
    command: str = ""  # It is the output of this shell command.


class Screened(Struct, frozen=True):
    """This holds the text of each excerpt as an agent may see it, and names the sources of what was left out."""

    texts: list[str]
    left_out: list[str]

    @property
    def note(self) -> str:
        """Return a sentence that names what was left out, or nothing if all is there."""
        if not self.left_out:
            return ""
        return f"Left out, because the rules do not let the agent read it unasked: {some(self.left_out, _MAX_NAMED)}."

    def with_note(self, prompt: str) -> str:
        """Return a prompt that was made of these texts, followed by the note."""
        if not self.left_out:
            return prompt
        return f"{prompt}\n\n{self.note}"
