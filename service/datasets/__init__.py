"""Datasets: stored rows and labels, and the operations on them."""
