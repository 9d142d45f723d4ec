"""Construction of weighted graphs from points or edges."""
