"""One module for each command. Scrapy imports all of them on every call, so they put off their slow imports."""
