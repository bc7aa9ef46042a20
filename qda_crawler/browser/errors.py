"""The errors of a rendered page. They are also Scrapy's download errors, so RetryMiddleware retries them."""

from scrapy.exceptions import DownloadFailedError, DownloadTimeoutError

from qda_crawler.errors import PageError

CERTIFICATE_ADVICE = (
    "; the browser does not read SSL_CERT_FILE, so add a private authority or an omitted intermediate certificate to "
    "its own store (Linux: mkdir -p ~/.pki/nssdb; certutil -d sql:$HOME/.pki/nssdb -A -t C,, -n NAME -i FILE), "
    "or set DOWNLOAD_VERIFY_CERTIFICATES = false"
)


class RenderError(PageError, DownloadFailedError):
    """The page, one of its own requests or the browser failed."""


class StallError(PageError, DownloadTimeoutError):
    """A wait in the browser timed out."""


class BrowserLostError(RenderError):
    """The browser crashed or no longer responds."""
