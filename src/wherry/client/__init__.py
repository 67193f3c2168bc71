"""The API client, informers and work queues that every component uses, as client-go is for upstream's."""
