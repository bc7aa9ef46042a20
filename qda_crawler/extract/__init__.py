"""Pure functions from a response and a site file to rows, rejects and links."""
