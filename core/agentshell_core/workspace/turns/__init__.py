"""This package records whose each change during a turn is, and takes a turn back."""
