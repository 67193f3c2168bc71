"""The audit log, which records who asked for what."""
