"""The sandbox: an executor that confines a program, and all that it starts."""
