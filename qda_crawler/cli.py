"""`qda`: Scrapy's command line with this project's settings preset."""

import os

from scrapy.cmdline import execute


def main() -> None:
    os.environ["SCRAPY_SETTINGS_MODULE"] = "qda_crawler.settings"
    execute()
