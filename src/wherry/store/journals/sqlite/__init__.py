"""A journal in one SQLite file, which notices damage to that file and to its write-ahead log."""
