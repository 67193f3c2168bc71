"""The controllers that look after nodes."""
