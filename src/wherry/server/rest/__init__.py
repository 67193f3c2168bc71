"""The verbs: what a get, list, watch, create, update, patch or delete does, whatever the kind."""
