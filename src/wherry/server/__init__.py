"""The API server, which turns a request into a reply. `rest/pipeline.py` is the path of every write."""
