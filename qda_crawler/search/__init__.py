"""Full-text search over crawled pages: the index, PageRank and queries."""
