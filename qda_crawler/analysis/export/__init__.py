"""Exports a site's rows, the history of its metrics, or its kept pages to a file.

`formats` is the entry. `tables` selects the data, and `writers` and `warc` write the files.
"""
