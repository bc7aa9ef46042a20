"""Corrects what a site has stored: reads kept pages again, undoes runs, and deletes data."""
