"""This module puts prompts that were not sent back into the user's draft."""

_GAP = "\n\n"


def with_prompts_in_front(draft: str, prompts: list[str]) -> str:
    """Return the draft with these prompts in front of it, each set off by an empty line.

    Several panes can give back the same prompt, so one that already stands in the draft is left out. It must stand
    there by itself, and not merely as a part of other words.
    """
    padded_draft = f"{_GAP}{draft}{_GAP}"
    parts = [prompt for prompt in prompts if prompt and f"{_GAP}{prompt}{_GAP}" not in padded_draft]
    if draft:
        parts.append(draft)
    return _GAP.join(parts)
