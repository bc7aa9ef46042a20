"""Finds the stored data again in a redesigned page, and proposes the changes to the site file that read it."""
