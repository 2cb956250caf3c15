"""What `policy verify` is made of: a scripted model, and the attempts that it has a CLI make."""
