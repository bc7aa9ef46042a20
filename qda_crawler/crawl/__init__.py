"""A run: paging, what is due, politeness and the outcome."""
