"""The admission plugins, which change or refuse a write. Each has a module under upstream's name."""
