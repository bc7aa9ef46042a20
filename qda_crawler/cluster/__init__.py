"""Crawling with `scrapy worker` processes over Redis Streams, and splitting sites across machines.

The coordinator is an ordinary run whose download handler hands each single exchange to a worker. Robots, cookies,
redirects, retries, paging and storage stay where they are. See docs/workers.md.
"""
