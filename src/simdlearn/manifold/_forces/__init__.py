"""The forces on a map. `choice` picks among them."""
