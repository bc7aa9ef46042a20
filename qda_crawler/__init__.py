"""Turn web sites into an SQLite database of numbers with their history."""
