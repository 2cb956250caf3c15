"""Running a check on a snapshot, reading its results test by test, and ranking candidates."""
