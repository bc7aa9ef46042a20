"""Code that the commands share. It is not in `commands`, where Scrapy would list the base class as a command."""
