"""Answers two questions about an object: why it is as it is, and how it came to be so."""
