"""Everything that the user can do in the window. To add an action, add one entry to its screen's module here.

An entry holds the action's keys, its words, its handler, and the reason why it may be unavailable. The key bindings,
the `/` commands, the palette, F1, the key bar and the table in docs/tui.md are all made from the entries.

`catalog.py` lists the modules. `flows/` holds the handlers that take several steps or serve several screens.
"""
