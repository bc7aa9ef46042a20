"""Renders pages in Chromium. Importing this package loads neither Selenium nor a browser."""

lease_ended = object()
"""This Scrapy signal is sent with ``lease=`` when no more pages of that listing will be requested."""
