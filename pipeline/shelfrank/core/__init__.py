"""Errors, types, logging, numerics and hardware detection."""
