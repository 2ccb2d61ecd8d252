"""The features of the stacker: one module per group, listed in `registry`."""
