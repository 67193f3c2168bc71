"""Gateway API's standard channel: its objects, their statuses, and their translation into the model."""
