"""Do the work that every command begins with once, in the process from which `tests.project` forks the commands.

Only that process imports this module. It must not install Twisted's reactor or start a thread. A test of what a
command imports uses `Project.start`, which starts a fresh interpreter.
"""

import functools
import gc
import importlib
import pkgutil
import re
import sys
import warnings

import apprise
import pydantic
import scrapy.cmdline
import scrapy.commands
from scrapy.exceptions import ScrapyDeprecationWarning
from scrapy.settings import default_settings

import qda_crawler

# The project turns these components off, and they import large libraries.
UNUSED_BY_DEFAULT = re.compile(r"telnet|remote_control|s3|ftp")
# No command uses pandas, and each fork would take longer with it.
UNUSED_BY_COMMANDS = re.compile(r"\.(__main__|frames)$")


def modules_of(package):
    found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    return [module.name for module in found if not UNUSED_BY_COMMANDS.search(module.name)]


def default_components():
    """Return the modules of the classes that Scrapy's default settings name."""
    settings = repr([value for name, value in vars(default_settings).items() if name.isupper()])
    names = re.findall(r"'(scrapy\.[a-z0-9_.]+)\.[A-Z]\w+'", settings)
    return [name for name in names if not UNUSED_BY_DEFAULT.search(name)]


def build_schemas(model):
    for subclass in model.__subclasses__():
        if subclass.__module__.startswith("qda_crawler."):
            subclass.model_rebuild()
        build_schemas(subclass)


# The commands treat this warning as an error, and an import that happens here must not escape that.
warnings.simplefilter("error", ScrapyDeprecationWarning)
for name in (*modules_of(scrapy.commands), *default_components(), *modules_of(qda_crawler), "protego"):
    importlib.import_module(name)
build_schemas(pydantic.BaseModel)
# The first address makes Apprise import all its services.
apprise.Apprise().add("json://localhost")

# Scrapy reads the metadata of every installed package to find commands.
scrapy.cmdline.entry_points = functools.cache(scrapy.cmdline.entry_points)
scrapy.cmdline.entry_points(group="scrapy.commands")

assert "twisted.internet.reactor" not in sys.modules, "a module installs Twisted's reactor when it is imported"
# Otherwise the garbage collector of each command would visit all these objects, and so copy their memory.
gc.freeze()
