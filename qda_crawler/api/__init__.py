"""`Project`, which the commands and users' scripts call. See docs/python.md."""

from qda_crawler.api.project import Project

__all__ = ["Project"]
