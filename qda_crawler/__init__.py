"""Turn web sites into an SQLite database of numbers with their history."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qda_crawler.api import Project

__all__ = ["Project"]


if not TYPE_CHECKING:  # A type checker would otherwise accept every name.

    def __getattr__(name: str) -> object:
        """Import `Project`, and with it Scrapy, only when it is asked for."""
        if name != "Project":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from qda_crawler.api import Project

        return Project
