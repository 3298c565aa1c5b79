"""The general solver, and the sturdy one that shares its loop."""
