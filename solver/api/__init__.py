"""The public operations. Each runs BLAS on one thread, and returns a frozen, complete result."""
