"""Opens tabs. A browser context has its own cookies, storage and cache, like a private window."""

import time

from qda_crawler.browser.devtools import DevTools, Message

BLANK = "about:blank"
CLOSE_ATTEMPTS = 100


def new_context(devtools: DevTools, proxy: str | None) -> Message:
    """Create a browser context, and return the arguments that identify it in later commands."""
    route = {"proxyServer": proxy, "proxyBypassList": "<-loopback>"} if proxy else {}
    return devtools.call("Target.createBrowserContext", **route)


def open_target(devtools: DevTools, context: Message) -> tuple[str, str]:
    """Open a tab, and return its target id and the id of its DevTools session.

    The other tabs of the context are closed, because spiders rely on their driver's ``window_handles``.
    """
    target = devtools.call("Target.createTarget", url=BLANK, **context)["targetId"]
    for _ in range(CLOSE_ATTEMPTS):
        pages = devtools.call("Target.getTargets", filter=[{"type": "page"}])["targetInfos"]
        contexts = {page["targetId"]: page["browserContextId"] for page in pages}
        others = [other for other in contexts if other != target and contexts[other] == contexts[target]]
        if not others:
            break
        # A tab that is navigating ignores this command, so the loop repeats it.
        for other in others:
            devtools.send("Target.closeTarget", targetId=other)
        time.sleep(0.05)
    return target, devtools.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
