"""The app's routes, with one module for each group of pages."""
