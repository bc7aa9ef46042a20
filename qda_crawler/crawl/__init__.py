"""What a crawl decides and remembers. docs/development.md shows a page's way through these modules."""
