"""The authenticators, which establish who is calling."""
