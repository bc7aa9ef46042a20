"""From an address to a site file. `drafting` has the steps in order; see docs/draft.md."""
