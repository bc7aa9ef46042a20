"""The spider behind a site file."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from qda_crawler.errors import InputError
from qda_crawler.project import shown_path
from qda_crawler.spiders.base import StoringSpider

if TYPE_CHECKING:
    from scrapy.crawler import Crawler
    from twisted.python.failure import Failure

    from qda_crawler.crawl.recorder import Brief
    from qda_crawler.crawl.walk import Walk
    from qda_crawler.sitefile.schema import Site
    from qda_crawler.sitefile.secrets import Secrets


class SiteSpider(StoringSpider):
    """`for_file` makes a subclass for each site file. Its arguments replace the values of vars."""

    site: ClassVar[Site]
    #: What messages call the site file.
    label: ClassVar[str]
    source: ClassVar[str]
    walk: Walk

    @classmethod
    def for_file(cls, path: Path) -> type[SiteSpider]:
        from qda_crawler.sitefile.load import parse_site, read_source

        label, source = shown_path(path), read_source(path)
        site = parse_site(source, label)
        return type(
            "SiteSpider",
            (cls,),
            {"name": path.stem, "site": site, "label": label, "source": source, "custom_settings": site.settings},
        )

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **arguments: Any) -> Self:
        if crawler.settings["QDA_REDIS_URL"]:
            from qda_crawler.cluster.offer import stand_ins

            args = (stand_ins(cls.site, cls.label, crawler.settings),)
        return super().from_crawler(crawler, *args, **arguments)

    def __init__(self, secrets: Secrets | None = None, /, **arguments: Any) -> None:
        from qda_crawler.crawl.plan import Plan
        from qda_crawler.extract.page import PageReader
        from qda_crawler.sitefile.load import read_secrets

        super().__init__()
        self.ignore_params = self.site.ignore_params
        self._walking: asyncio.Task[None] | None = None
        secrets = read_secrets(self.site, self.label) if secrets is None else secrets
        try:
            self.plan = Plan(self.site, secrets, arguments)
            self.reader = PageReader(self.site, self.plan.hosts)
        except InputError as error:
            raise InputError(f"{self.label}: {error}") from None

    async def start(self) -> AsyncIterator[Any]:
        # Scrapy cancels this on a stop, while pages that are under way should still be stored.
        self._walking = asyncio.create_task(self.walk.run())
        await asyncio.shield(self._walking)
        return
        yield

    def storage_brief(self) -> Brief:
        from qda_crawler.crawl.recorder import Brief

        site = self.site
        return Brief(
            self.name,
            self.label,
            site.shape,
            self.plan.secrets,
            site.min_rows,
            site.expect.max_drop,
            site.reading,
            search=site.search,
            text_only=not site.fields,
        )

    def storage_opened(self) -> None:
        from qda_crawler.crawl.walk import Walk

        self.walk = Walk(self.crawler, self.plan, self.reader, self.recorder)

    def storage_tick(self) -> None:
        self.walk.visitor.courier.check()

    def storage_item(self, item: Any, response: object) -> None:
        self.walk.visitor.courier.item_left(response, item)

    def storage_error(self, failure: Failure, response: object) -> None:
        self.walk.visitor.courier.item_left(response, None, failure.value)

    async def storage_closing(self, finished: bool) -> None:
        self.walk.visitor.courier.stop()
        if self._walking:
            await self._walking
