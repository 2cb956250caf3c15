"""This package gets results by test from whichever test runners a check starts, with no set-up in the project."""
