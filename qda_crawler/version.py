"""The version of this package."""

from importlib.metadata import PackageNotFoundError, version

try:
    PACKAGE_VERSION = version("qda-crawler")
except PackageNotFoundError:  # A checkout also runs without being installed.
    PACKAGE_VERSION = "unknown"
