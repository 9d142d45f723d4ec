"""Searches over the exponent s and the radius epsilon."""
