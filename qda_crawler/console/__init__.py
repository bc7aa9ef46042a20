"""What the commands share. Scrapy would take any command class in `commands` for a command."""
