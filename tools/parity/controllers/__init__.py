"""Plays seeded sequences on the workload kinds of two control planes, and compares them whenever both are at rest."""
