"""A client of the Container Runtime Interface."""
