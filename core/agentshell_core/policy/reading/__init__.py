"""This package says which commands only read, and which files a command or a search would show to the model."""
