"""A diff as rows. `items` says what a file shows, `painting` how, and `document` where."""
