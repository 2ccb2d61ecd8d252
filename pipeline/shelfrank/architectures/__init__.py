"""Transformer families: packed forward passes and fused graphs."""
