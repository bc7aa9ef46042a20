"""A set of bounded size, for dropping repeats before they cost anything."""


class Recent:
    """Remembers at least the last `size` texts that it was asked about, and at most twice as many."""

    def __init__(self, size: int = 20_000) -> None:
        self._size = size
        self._young: set[str] = set()
        self._old: set[str] = set()

    def seen(self, text: str) -> bool:
        if text in self._young:
            return True
        if len(self._young) >= self._size:
            self._old, self._young = self._young, set()
        self._young.add(text)
        return text in self._old
