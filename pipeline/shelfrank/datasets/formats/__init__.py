"""Readers for the judgments that other tools export: Quepid, OpenSearch, WANDS, TREC, BEIR."""
