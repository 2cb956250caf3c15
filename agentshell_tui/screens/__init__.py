"""The screens and dialogs. They show things and hold what is selected. What their keys do is in `actions`."""
