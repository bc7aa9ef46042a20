"""Site files: their schema, how they load, and what is said when one is wrong."""
