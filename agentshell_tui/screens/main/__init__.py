"""The main screen: the panes, and the prompt below them."""
