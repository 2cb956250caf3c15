"""This package lands a candidate: it checks the merged result, applies it, and has its commit message drafted."""
