"""Exports a site's current rows, or the history of its metrics, to a file.

`tables` selects the data, and `writers` writes each file format.
"""
