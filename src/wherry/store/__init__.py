"""Current objects and a bounded history in memory, made durable and ordered by a journal."""
