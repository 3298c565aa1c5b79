"""From a problem to its proved optimum. `routes` is the place to start."""
