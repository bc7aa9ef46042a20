"""Reads CSV files, workbooks and PDFs as tables. `reading.read_file` and `tables.FileTable` are the way in."""
