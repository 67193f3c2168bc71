"""API Priority and Fairness, which queues or rejects requests when the server is overloaded."""
