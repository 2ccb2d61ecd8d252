"""Scoring with a saved relevance model."""
