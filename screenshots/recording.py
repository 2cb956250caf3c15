"""Drives the demo, and joins pictures of it into one SVG that plays by itself."""

import re

from agentshell_core.model.config import Config
from agentshell_tui.startup import demo_startup
from tests.helpers import until
from tests.tui.harness import running

SIZE = (132, 28)


async def picture(ui, title="agentshell", pause=0.5):
    ui.app.clear_notifications()
    await ui.pilot.pause(pause)
    return ui.app.export_screenshot(title=title).replace("<svg ", '<svg xml:space="preserve" ', 1)


async def record(folder):
    frames = []

    async def show(caption, seconds=2.5, pause=0.5):
        frames.append((await picture(ui, caption, pause), seconds))

    async def go_to(name):
        while f"{name}  ✓" not in ui.screen:
            await ui.press("right")
        await ui.pilot.pause(0.3)

    async with running(startup=demo_startup(folder, Config()), size=SIZE) as ui:
        await ui.press("enter")
        await ui.see("slug.py")
        for _ in range(3):
            await show("One prompt, three agents", 0.7, pause=0.3)
        await until(lambda: len(ui.bench.comparison.candidates) == 3 and not ui.bench.task.is_at_work)
        await show("One prompt, three agents", 2)
        await ui.press("ctrl+s")
        await show("One agent's test exposes another's mistake")
        await ui.press("right", "enter")
        await ui.see("replace")
        await ui.press("]", "down", "c", *"The comma is not the cause.", "enter")
        await show("Comment on a line, and send it back")
        await ui.press("s", "enter")
        await ui.see("demo:hasty  ✓ passed")
        await ui.press("]", "space")
        await show("It passes now. Choose its fix")
        await go_to("demo:thorough")
        await ui.press("g", "}", "space")
        await show("Choose another agent's test")
        await ui.press("a")
        await ui.see("Apply this?")
        await show("The selection is checked first", 3)
        await ui.press("enter")
        await ui.see("Applied")
        await show("Applied to your files", 3)
    return _joined(frames)


def _joined(frames):
    """A viewer that plays no animation shows the first frame."""
    total, start, styles, groups = sum(seconds for _, seconds in frames), 0, [], []
    for number, (svg, seconds) in enumerate(frames):
        begin, end, start = 100 * start / total, 100 * (start + seconds) / total, start + seconds
        steps = f"0% {{ opacity: 0 }} {begin:.2f}% {{ opacity: 1 }} {end:.2f}% {{ opacity: 0 }}"
        styles.append(f"@keyframes frame{number} {{ {steps} }}")
        styles.append(f"#frame{number} {{ animation: frame{number} {total:g}s step-end infinite }}")
        groups.append(f'<g id="frame{number}" opacity="{int(number == 0)}">{svg}</g>')
    box = re.search(r'viewBox="[^"]*"', frames[0][0])[0]
    return f'<svg xmlns="http://www.w3.org/2000/svg" {box}><style>{" ".join(styles)}</style>{"".join(groups)}</svg>\n'
