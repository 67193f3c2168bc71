"""The controllers that bind, protect and attach volumes, and that look after resource claims."""
