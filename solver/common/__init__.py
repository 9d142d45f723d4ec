"""Errors, caching, progress, threads and array helpers that every algorithm shares."""
