"""Keeps the bodies of pages, and reads them again."""
