"""Atomic writes, saved-file schemas, manifests and the step cache."""
