"""This package plans a pull request, publishes it, and follows its checks and its review."""
