"""The API described in OpenAPI, versions 3 and 2."""
