"""The defaults for the size and the time of a download. A site with `file` gets the higher ones."""

MAX_PAGE_SIZE, MAX_FILE_SIZE = 64 * 2**20, 256 * 2**20
#: These are in seconds.
PAGE_TIMEOUT, FILE_TIMEOUT = 60, 600
