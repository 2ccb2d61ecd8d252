"""Running exported graphs: providers, batching and workers."""
