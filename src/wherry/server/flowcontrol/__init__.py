"""API Priority and Fairness: who waits, and who is turned away, when more is asked than the server can do."""
