"""This package has what every layer needs of the machine: files, threads, the time and the log."""
