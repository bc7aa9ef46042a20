"""Where a project keeps its files."""

import os
import re
from pathlib import Path

from scrapy.settings import BaseSettings
from scrapy.utils.conf import closest_scrapy_cfg


def project_path(path: str | Path) -> Path:
    """A relative path starts at the folder of the nearest scrapy.cfg, else at the working folder."""
    config = closest_scrapy_cfg()
    return (Path(config).parent if config else Path.cwd()) / Path(path).expanduser()


def sites_dir(settings: BaseSettings) -> Path:
    return project_path(settings.get("QDA_SITES_DIR") or "sites")


def database_path(settings: BaseSettings) -> Path:
    return project_path(settings.get("QDA_DATABASE") or "data/qda.sqlite")


def notify_addresses(settings: BaseSettings) -> list[str]:
    """`QDA_NOTIFY`, else the environment variable of that name. Apprise splits a text of several addresses."""
    given = settings.get("QDA_NOTIFY")
    given = os.environ.get("QDA_NOTIFY") if given is None else given
    listed = given if isinstance(given, list | tuple) else [given]
    return [text for address in listed if (text := str(address or "").strip())]


def shown_path(path: Path) -> str:
    """A path as the user would type it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def view_name(site: str) -> str:
    return "data_" + re.sub(r"\W", "_", site)
