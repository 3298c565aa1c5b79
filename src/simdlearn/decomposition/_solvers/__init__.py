"""From X to its principal axes. `axes` is the place to start."""
