"""Certificates for predictions, from a random sample with verified classes."""
