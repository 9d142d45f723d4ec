"""Computations that outlive their request: in this process, or on workers through Redis."""
