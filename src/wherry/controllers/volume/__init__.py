"""The controllers that bind, reclaim, protect and attach persistent volumes."""
