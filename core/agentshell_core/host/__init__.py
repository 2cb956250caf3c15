"""The host is one engine in a background process, which serves its user's clients over a Unix socket.

Nothing is imported here. A client needs only `address`, `starting`, `liveness` and `protocol`, and none of those loads
the engine.
"""
