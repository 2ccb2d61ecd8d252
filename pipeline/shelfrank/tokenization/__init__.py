"""Conversion of query-product pairs to token ids."""
