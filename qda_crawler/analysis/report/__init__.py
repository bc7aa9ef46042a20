"""Builds one HTML page about one or more sites. `site` collects the data, and `page` renders the HTML."""
