"""Sends a real node's logs to a file, or to a receiver of OTLP."""
