"""HorizontalPodAutoscalers: what the metrics say, how many replicas that asks for, and how fast to get there."""
