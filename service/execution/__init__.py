"""Decoding, admission and bounded execution of one request."""
