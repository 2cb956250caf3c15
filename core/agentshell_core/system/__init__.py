"""What every layer needs of the machine: files, threads and the log."""
