"""The web app: requests in, pages out. It stands on `Project`. See docs/web-app.md."""
