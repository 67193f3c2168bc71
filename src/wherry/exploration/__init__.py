"""Searches for the faults under which an operator goes wrong."""
