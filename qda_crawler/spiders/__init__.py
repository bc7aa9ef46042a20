"""Spiders. Subclass `MetricSpider` to write one in Python; a site file needs none."""

from qda_crawler.spiders.metric import MetricSpider

__all__ = ["MetricSpider"]
