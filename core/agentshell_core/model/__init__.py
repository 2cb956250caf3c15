"""Plain data, and pure functions of it. This is all that a client shares with the engine."""
