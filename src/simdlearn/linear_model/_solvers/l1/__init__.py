"""Minimising a quadratic model plus an L1 term."""
