"""Opening the export screen, from any other."""

from agentshell_core.client.link import HostClient

from ...screens.base import Page


async def export_sessions(
    page: Page, references: list[str], comparison: str | None = None, client: HostClient | None = None
) -> None:
    """Show the export of sessions, by default of the present task's host.

    `references` holds the ids of sessions, or the id of their `comparison`.
    """
    from ...screens.export import ExportScreen  # The window starts faster without it.

    await page.ui.push_screen(ExportScreen(client or page.bench.client, references, is_comparison=bool(comparison)))
