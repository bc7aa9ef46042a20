"""Finds a site's listings and goes through their pages."""
