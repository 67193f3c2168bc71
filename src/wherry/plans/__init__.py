"""Runs a test with the faults of a plan, and records what happens."""
