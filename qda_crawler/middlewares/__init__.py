"""Downloader and spider middlewares. The add-on enables them; `SeleniumMiddleware` also works in any project."""

from qda_crawler.middlewares.selenium import SeleniumMiddleware

__all__ = ["SeleniumMiddleware"]
