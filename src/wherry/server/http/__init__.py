"""The API over HTTP. Nothing here is imported until a cluster listens."""
