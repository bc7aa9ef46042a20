"""A made-up statistics portal on loopback, and the tour behind `make demo`."""
