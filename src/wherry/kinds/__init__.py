"""What each built-in kind means: its defaults, rules, columns and subresources. Nothing here does I/O."""
