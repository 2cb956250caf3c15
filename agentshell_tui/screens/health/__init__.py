"""The health screen, which says whether the user can work, and what to do if not."""
