"""A site's current rows, or the history of its numbers, as a file. `tables` says what, `writers` how."""
