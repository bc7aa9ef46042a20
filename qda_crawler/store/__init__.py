"""SQLite: migrations, runs, listings, pages and rows. All SQL that writes is here."""
