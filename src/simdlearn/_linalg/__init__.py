"""Eigensolvers, and the test of their answers."""
