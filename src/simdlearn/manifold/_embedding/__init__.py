"""From affinities to a map, and new rows into it."""
