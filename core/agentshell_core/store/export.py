"""A session as Markdown that reads well on GitHub, or as JSON."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from ..model import figures
from ..model.events import Answered, Asked, Finished, Notice, Prompt, Rewound, Steered
from ..model.record import SessionRecord, summary
from ..model.secrets import Masker
from ..model.text import fenced, inert, plural, uncoloured
from ..model.transcript import Block, Exchange, Speech, ToolCall, Transcript
from ..model.undoing import rewound_in_words
from .markdown import as_typed, contained, details, literal, table

_TICKS = {"completed": "x", "in_progress": " ", "pending": " "}
_SPOKEN = ("response", "final_text")  # The blocks hold these.
_SCOPES = {"session": "for this session", "project": "always in this project", "everywhere": "always in every project"}


def _said(asked: Asked, answered: Answered | None) -> str:
    """The answer, and for a permission how it was granted."""
    if answered is None or answered.withdrawn:
        return "no answer"
    if asked.kind == "question" and answered.text:
        return answered.text
    verdict = "refused" if not answered.allowed else "approved" if asked.kind == "plan" else "allowed"
    if answered.by_rule:
        return f"{verdict} by the rule {answered.by_rule}"
    if answered.scope:
        return f"allowed {_SCOPES[answered.scope]}, with the rule {', '.join(answered.rules)}"
    is_once = answered.allowed and asked.kind == "permission"
    return ": ".join(filter(None, [verdict + " once" * is_once, answered.text]))


@dataclass
class Exporter:
    thinking: bool = True
    tool_output: bool = True
    mask: bool = True
    masker: Masker = field(default_factory=Masker)

    def safe(self, text: object) -> str:
        return self.masker(str(text)) if self.mask else str(text)

    def code(self, text: object, language: str = "") -> str:
        return fenced(inert(self.safe(uncoloured(str(text)))), language)

    def document(self, parts: list[str]) -> str:
        if self.masker.count:
            parts = [*parts, "---", f"*{plural(self.masker.count, 'secret')} masked.*"]
        return "\n\n".join(parts) + "\n"

    def session(self, record: SessionRecord, transcript: Transcript, level: int = 1) -> list[str]:
        spent = [figures.tokens(transcript.total(f"{side}_tokens")) for side in ("input", "output")]
        facts = {
            "Agent": record.agent,
            "Model": record.model or figures.UNKNOWN,
            "Directory": self.safe(record.cwd),
            "Date": figures.timestamp(record.created or record.updated),
            "Tokens": "{} in, {} out".format(*spent),
            "Cost": figures.dollars(transcript.total("cost")),
            "Status": record.status or figures.UNKNOWN,
        }
        title = self.safe(record.title or "Session") if level == 1 else f"{record.agent} ({record.id})"
        parts = [f"{'#' * level} {literal(title)}", table(list(facts), [list(facts.values())])]
        if record.origin:
            parts.append(f"*{literal(record.origin)}.*")
        for block in transcript.blocks:
            if isinstance(block, Prompt):
                heading = "#" * (level + 1)
                parts += [f"{heading} Prompt", *self._prompt(block), f"{heading} {literal(record.agent)}"]
            else:
                parts += self._block(block, level + 1)
        return parts

    def _prompt(self, prompt: Prompt | Steered) -> Iterator[str]:
        yield as_typed(self.safe(prompt.text))
        for image in prompt.images:
            name, size = literal(self.safe(image.name)), figures.size(image.size)
            yield f"*Image: {name}, {size}, stored as {literal(image.file)}*"

    def _block(self, block: Block, level: int) -> Iterator[str]:
        """`level` is that of the heading above it."""
        match block:
            case Speech(thinking=False):
                yield contained(self.safe(block.text), level)
            case Speech() if self.thinking:
                yield details("Thinking", contained(self.safe(block.text), level))
            case ToolCall():
                yield self._tool(block)
            case Exchange(asked=asked, answered=answered):
                shown = asked.detail if asked.kind == "permission" else ""
                what = ": ".join(filter(None, [asked.title, shown]))
                said = _said(asked, answered)
                yield f"> **Asked:** {literal(self.safe(what))} **Answer:** {literal(self.safe(said))}"
                if asked.kind == "plan":
                    yield details("Plan", contained(self.safe(asked.detail), level))
            case Steered():
                yield "**The user, in the middle of the turn:**"
                yield from self._prompt(block)
            case Rewound():
                yield f"> **Undo:** {literal(self.safe(rewound_in_words(block)), 1000)}"
            case Notice():
                yield f"> **Note:** {literal(self.safe(block.text), 1000)}"
            case Finished(result=result) if result.status != "succeeded":
                status = result.status.replace("_", " ").capitalize()
                yield f"> **{status}:** {literal(self.safe(result.reason or ''), 2000)}"

    def _tool(self, call: ToolCall) -> str:
        if call.todos:
            return "\n".join(f"- [{_TICKS[todo.status]}] {literal(self.safe(todo.text))}" for todo in call.todos)
        title = self.safe(call.title)
        body = [fenced(inert(title), "sh")] if call.kind == "bash" else []
        if call.rule:
            body.append(f"Refused by {literal(self.safe(call.rule))}.")
        if call.diff:
            body.append(self.code(call.diff, "diff"))
        body += map(self._tool, call.children)
        if self.tool_output and len(call.output):
            body.append(self.code(call.output, "text"))
        return details(f"{call.kind}: {title} ({call.status})", "\n\n".join(body) or "No output.")

    def data(self, record: SessionRecord, transcript: Transcript) -> dict[str, Any]:
        blocks = [each for block in transcript.blocks if (each := self._block_data(block))]
        return dict(self.masked(summary(record) | {"transcript": blocks}))

    def masked(self, data: Any) -> Any:
        return self.masker.everywhere(data) if self.mask else data

    def _block_data(self, block: Block) -> dict[str, Any] | None:
        match block:
            case Speech():
                shown = self.thinking or not block.thinking
                return {"type": "thinking" if block.thinking else "text", "text": str(block.text)} if shown else None
            case ToolCall():
                names = ("id", "kind", "name", "title", "status", "input", "diff", "todos", "rule")
                data = {"type": "tool"} | {name: msgspec.to_builtins(getattr(block, name)) for name in names}
                output = str(block.output) if self.tool_output else None
                return data | {"output": output, "children": [self._block_data(child) for child in block.children]}
            case Exchange():
                return dict(msgspec.to_builtins(block.asked)) | {"answer": msgspec.to_builtins(block.answered)}
            case Finished():
                result = msgspec.to_builtins(block.result)
                return {"type": "finished", "result": {key: result[key] for key in result if key not in _SPOKEN}}
        return dict(msgspec.to_builtins(block))
