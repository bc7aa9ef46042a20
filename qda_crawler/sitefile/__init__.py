"""Site files: their schema, how they are loaded, and the error messages for invalid ones."""
