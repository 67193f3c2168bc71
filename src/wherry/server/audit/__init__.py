"""The record of who asked for what."""
