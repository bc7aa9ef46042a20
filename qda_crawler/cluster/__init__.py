"""Crawls with `scrapy worker` processes over Redis Streams, and splits sites across machines.

The coordinator is an ordinary run whose download handler sends each request to a worker. It still handles robots.txt,
cookies, redirects, retries, paging and storage itself. See docs/workers.md.
"""
