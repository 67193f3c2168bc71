"""Simulated containers that do something: they run users' programs, or go through a described life cycle."""
