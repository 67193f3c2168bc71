"""Names, builds, pulls and removes container images."""
