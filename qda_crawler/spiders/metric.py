"""The base class for spiders written in Python."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from qda_crawler.errors import InputError
from qda_crawler.spiders.base import StoringSpider

if TYPE_CHECKING:
    from twisted.python.failure import Failure

    from qda_crawler.crawl.recorder import Brief


class MetricSpider(StoringSpider):
    """Set `key` and yield dicts or items. They get the storage, history, lock and exit codes of a site file."""

    #: The fields that identify a row from run to run.
    key: ClassVar[str | Sequence[str]] = ()
    #: For values that are yielded as text: `type`, `unit`, `format`, `regex`, `null` and `alert`, as in a site file.
    fields: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    locale: ClassVar[str] = "en_US"
    timezone: ClassVar[str] = "UTC"
    expect: ClassVar[Mapping[str, Any]] = {}

    def storage_brief(self) -> Brief:
        from qda_crawler.crawl.recorder import Brief
        from qda_crawler.items import Shape
        from qda_crawler.sitefile.load import validate
        from qda_crawler.sitefile.secrets import Secrets

        label = f"{type(self).__module__}.{type(self).__name__}"
        described = {
            "key": self.key if isinstance(self.key, str) else list(self.key),
            "fields": dict(self.fields),
            "expect": dict(self.expect),
            "locale": self.locale,
            "timezone": self.timezone,
        }
        site = self.site = validate(described, label)
        if not site.key:
            raise InputError(f'{label}: key: is missing; name the fields that identify a row, such as key = ["id"]')
        shape = Shape(tuple(site.key), site.shape.types)
        min_rows = 1 if site.expect.min_rows is None else site.expect.min_rows
        return Brief(self.name, label, shape, Secrets({}), min_rows, site.expect.max_drop, open_ended=True)

    def storage_opened(self) -> None:
        from qda_crawler.crawl.cleaning import Cleaner
        from qda_crawler.crawl.collector import Collector

        cleaner = Cleaner(self.site.fields, self.site.locale, self.site.timezone)
        self._collector = Collector(self.crawler, self.recorder, cleaner)

    def storage_clean(self, item: Any) -> Any:
        return self._collector.clean(item)

    def storage_item(self, item: Any, response: object) -> None:
        self._collector.keep(item, response)

    def storage_error(self, failure: Failure, response: object) -> None:
        self._collector.error(failure, response)

    async def storage_closing(self, finished: bool) -> None:
        if finished:
            self._collector.end()
