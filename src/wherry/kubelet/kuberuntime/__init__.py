"""Any runtime that speaks the Container Runtime Interface."""
