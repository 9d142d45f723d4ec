"""The stores of graphs and datasets, on disk or in Redis, and their checksummed binary format."""
