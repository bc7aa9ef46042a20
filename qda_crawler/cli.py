"""`qda`: Scrapy's command line, with this project's settings below those that scrapy.cfg names."""

import os
import sys

from scrapy.cmdline import execute
from scrapy.utils.project import ENVVAR, get_project_settings

from qda_crawler import settings as defaults
from qda_crawler.project import add_default_settings


def main() -> None:
    try:
        settings = get_project_settings()
    except ImportError as error:
        print(f"the settings module {os.environ[ENVVAR]} cannot be imported: {error}", file=sys.stderr)
        sys.exit(2)
    os.environ.setdefault(ENVVAR, defaults.__name__)
    add_default_settings(settings, defaults)
    if "EDITOR" in os.environ:
        settings["EDITOR"] = os.environ["EDITOR"]
    execute(settings=settings)


if __name__ == "__main__":
    main()
