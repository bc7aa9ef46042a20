"""Searches the pages of several projects, called nodes, through one Redis. See docs/team.md.

A running node answers queries itself (`sharing`), and is asked only if its `summary` allows a match. A node can also
put its pages into an index in Redis (`publishing`). `search` takes pages from both, and ranks them with the `voting`.
"""
