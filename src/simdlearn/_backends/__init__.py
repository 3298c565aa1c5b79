"""Storage other than arrays in memory."""
