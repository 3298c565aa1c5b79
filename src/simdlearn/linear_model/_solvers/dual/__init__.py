"""Dual coordinate ascent, for text and its like."""
