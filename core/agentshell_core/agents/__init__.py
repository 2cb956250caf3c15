"""One module per CLI. Adapters are pure: they turn a request into a launch, and lines into events."""
