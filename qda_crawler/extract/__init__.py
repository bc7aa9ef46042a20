"""Pure functions that turn a response and a site file into rows, rejects and links."""
