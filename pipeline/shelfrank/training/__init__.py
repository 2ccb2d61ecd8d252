"""Fine-tuning cross-encoders."""
