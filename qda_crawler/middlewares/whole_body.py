"""The downloader middleware that retries an answer whose body is cut short, and then fails it."""

from scrapy import Request
from scrapy.downloadermiddlewares.retry import get_retry_request
from scrapy.http import Response

from qda_crawler.component import Component
from qda_crawler.crawl.failures import CutBodyError
from qda_crawler.crawl.whole_bodies import needs_second_download

_FIRST_BODY = "qda_first_body"


class WholeBodyMiddleware(Component):
    """It stands between the download and the HTTP cache, which must not keep a part of a page."""

    def process_response(self, request: Request, response: Response) -> Request | Response:
        settings, spider = self._crawler.settings, self._crawler.spider
        try:
            is_in_doubt = needs_second_download(request, response, settings, request.meta.get(_FIRST_BODY))
        except CutBodyError as error:
            # RetryMiddleware sees only the errors of the download itself.
            may_retry = settings.getbool("RETRY_ENABLED") and not request.meta.get("dont_retry")
            if spider and may_retry and (retry := get_retry_request(request, spider=spider, reason=error)):
                return retry
            raise
        if is_in_doubt:
            return request.replace(dont_filter=True, meta=request.meta | {_FIRST_BODY: response.body})
        request.meta.pop(_FIRST_BODY, None)
        return response
