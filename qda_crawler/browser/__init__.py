"""Rendering pages in Chromium. Importing this package loads neither Selenium nor a browser."""

lease_ended = object()
"""Scrapy signal, sent with ``lease=``: no further page of that chain will be asked for."""
