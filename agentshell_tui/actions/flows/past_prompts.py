"""This module offers the prompt of an earlier turn to the user again."""

from agentshell_core.model.events import Prompt
from agentshell_core.model.text import some

from ...image_marks import with_stored_images
from ...screens.base import Page


def put_back(page: Page, prompt: Prompt) -> None:
    """Put a past prompt into the prompt box with its images, and name those that the user must add again."""
    text, missing = with_stored_images(prompt, page.bench.startup.data)
    page.ui.take_back(page.bench, [text])
    if missing:
        page.notify(f"This machine has no copy of {some(missing)}. Add it to the prompt again.", severity="warning")
