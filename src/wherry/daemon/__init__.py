"""The long-running process of `wherry up` and `wherry join`."""
