"""Turning a transcript into rows of styled text, lazily, at a cost that follows the screen."""
