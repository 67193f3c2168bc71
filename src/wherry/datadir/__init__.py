"""The data directory: its layout and saved state, and its backups, repairs, moves and upgrades."""
