"""The authorizers, which decide whether a caller may make a request."""
