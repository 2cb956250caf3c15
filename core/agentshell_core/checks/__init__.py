"""Running a check on the candidates' snapshots, and gathering the evidence on which a winner is named."""
