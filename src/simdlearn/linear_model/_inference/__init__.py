"""Standard errors, and the table that shows them."""
