"""From a key to its `d·k` hashes. Saved filters depend on every detail of this."""

from collections.abc import Callable

import mmh3

from .shape import Shape

Key = str | bytes
Hashes = tuple[int, ...]

hash32 = mmh3.mmh3_32_uintdigest
hash_pair = mmh3.mmh3_x64_128_utupledigest
digest = mmh3.mmh3_x64_128_digest


def as_bytes(key: Key) -> bytes:
    return key.encode("utf-8", "surrogatepass") if isinstance(key, str) else key


def seeds(shape: Shape) -> list[list[int]]:
    """For each feature, a seed for each pair of its hashes."""
    # Not 0, 1, 2: MurmurHash3's two halves are related when the seed equals the length of a short key.
    return [[hash32(bytes([feature, i]), shape.seed) for i in range(0, shape.k, 2)] for feature in range(shape.d)]


def hasher(shape: Shape) -> Callable[[Key], Hashes]:
    """Return the function that gives a key's 64-bit hashes, `k` for each feature. `m` plays no part.

    The first feature is the whole key. The second is its difference field, the text after the last `/`.
    Each further feature takes in one more path segment from the right.
    """
    all_seeds, odd = seeds(shape), shape.k % 2

    def hashes(key: Key) -> Hashes:
        feature = rest = as_bytes(key)
        field = b""
        found: Hashes = ()
        for feature_seeds in all_seeds:
            if found:
                rest, _, segment = rest.rpartition(b"/")
                field = segment + field
                # Fields repeat from site to site, and a repeated feature is always "seen". Seeding with the
                # rest of the key makes the features independent, as equation 12 assumes.
                feature = digest(rest) + field
            for seed in feature_seeds:
                found += hash_pair(feature, seed)
            if odd:
                found = found[:-1]
        return found

    return hashes
