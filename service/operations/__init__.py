"""One handler per operation: a request model in, a response model out."""
