"""Converts typed columns and sparse matrices to points."""
