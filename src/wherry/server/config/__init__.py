"""What can be set about the API server, and the files that its settings name."""
