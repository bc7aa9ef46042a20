"""Where a project keeps its files."""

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


def shown_path(path: Path) -> str:
    """A path as the user would type it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def view_name(site: str) -> str:
    return "data_" + re.sub(r"\W", "_", site)
