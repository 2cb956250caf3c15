"""This package brings a candidate's work into the user's files, branches and commits, and takes it back."""
