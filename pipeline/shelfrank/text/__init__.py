"""Text cleaning, normalization and language detection."""
