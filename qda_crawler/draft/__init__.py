"""Drafts a site file from a URL. `drafting` has the steps in order; see docs/draft.md."""
