"""Decides whether an answer is the page that was asked for, and whether its values are in doubt."""
