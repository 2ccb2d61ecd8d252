"""The rerank server: an ASGI application around a relevance model."""
