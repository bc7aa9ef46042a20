"""Every error that the product raises on purpose. Each message names the place, the cause and the way out."""


class QdaError(Exception):
    """Shown to the user as one message, with no traceback."""

    exit_code = 1


class InputError(QdaError):
    """A bad site file or command line. Nothing was requested."""

    exit_code = 2


class SiteBusyError(QdaError):
    """Another process is crawling this site."""

    exit_code = 4


class StorageError(QdaError):
    """The database cannot be opened, read or written."""


class PageError(QdaError):
    """One page cannot be fetched or read. It counts as failed, and the run goes on."""


class FatalError(QdaError):
    """No page can be fetched, as when there is no browser. The run stops at once."""


class UnclearValueError(ValueError):
    """A text is not one clear number or date. The message is the reject's reason."""
