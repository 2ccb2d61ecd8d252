"""The stacker: features, a residual model on the encoder mean, calibration and decisions."""
