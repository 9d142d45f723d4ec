"""Conversion of request fields to the solver's arguments."""
