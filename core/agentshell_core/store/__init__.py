"""SQLite, the catalogue of sessions, and export."""
