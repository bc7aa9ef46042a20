"""One module a command: arguments in, text out. Scrapy imports them all on every call, so they import late."""
