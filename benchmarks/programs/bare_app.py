"""Baseline: the smallest Textual app with a place to type."""

from textual.app import App
from textual.widgets import Input


class Bare(App):
    def compose(self):
        yield Input(placeholder="Ask for anything")


Bare().run()
