"""Reading a candidate's diff: what in it is code, what is tests, and what only tells the check to look away."""
