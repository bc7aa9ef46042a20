"""Scrapy extensions. The add-on enables them."""

from qda_crawler.extensions.run import RunExtension

__all__ = ["RunExtension"]
