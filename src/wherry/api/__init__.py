"""What an object is. Nothing here does I/O."""
