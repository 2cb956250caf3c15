"""A container that only arranges its children, and so costs almost nothing to paint."""

from textual.containers import Container
from textual.geometry import Region
from textual.strip import Strip


class Backdrop(Container):
    """Textual paints a container line by line, even where its children cover it. This one repeats one blank line.

    It cannot have a border or padding.
    """

    def render_lines(self, crop: Region) -> list[Strip]:
        blank = Strip.blank(crop.width, self.rich_style)
        for line_filter in self.get_line_filters():
            blank = blank.apply_filter(line_filter, self.background_colors[1])
        return [blank] * crop.height
