from random import Random
from types import SimpleNamespace

from scrapy import Request, Spider

from qda_crawler import scheduler


def test_the_queue_keeps_its_order_and_every_request_when_it_spills(monkeypatch):
    monkeypatch.setattr(scheduler, "MAX_REQUESTS_IN_MEMORY", 3)
    spider, dice, pushed, popped = Spider("s"), Random(1), [], []
    queue = scheduler.SpillingFifoQueue.from_crawler(SimpleNamespace(spider=spider))
    for number in range(500):
        if dice.random() < 0.6:
            # A user's middleware may put into `meta` what cannot be pickled.
            meta = {"number": number, "function": (lambda: 0) if number % 7 == 0 else None}
            queue.push(Request(f"http://h/{number}", errback=spider.parse, meta=meta))
            pushed.append(number)
        elif request := queue.pop():
            popped.append(request)
        assert len(queue) == len(pushed) - len(popped)
    assert len(queue) > 50
    popped += iter(queue.pop, None)
    assert [request.meta["number"] for request in popped] == pushed
    assert all(request.errback == spider.parse for request in popped)
    queue.close()


def test_a_request_whose_callback_is_no_method_of_the_spider_is_kept(monkeypatch):
    monkeypatch.setattr(scheduler, "MAX_REQUESTS_IN_MEMORY", 0)
    queue = scheduler.SpillingFifoQueue.from_crawler(SimpleNamespace(spider=Spider("s")))
    queue.push(request := Request("http://h/", callback=lambda response: None))
    assert queue.pop() is request and queue.pop() is None
