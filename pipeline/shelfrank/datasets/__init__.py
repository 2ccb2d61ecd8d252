"""Labels, queries, pairs, catalogs, splits and dataset layouts."""
