"""From a key to its `d·k` hashes. Saved filters depend on every detail of this."""

from collections.abc import Callable

from mmh3 import mmh3_32_uintdigest as hash32
from mmh3 import mmh3_x64_128_utupledigest as hash_pair

from .shape import Shape

Key = str | bytes
Hashes = tuple[int, ...]


def hasher(shape: Shape) -> Callable[[Key], Hashes]:
    """Return the function that gives a key's 64-bit hashes, `k` for each feature. `m` plays no part.

    The first feature is the whole key. The second is its difference field, the text after the last `/` or
    `=`. Each further feature takes in one more field from the right.
    """
    k = shape.k
    # MurmurHash3's two halves are related when the seed equals the length of a short key, so no seed is
    # a small number by design.
    whole_seeds, *field_seeds = (
        [hash32(bytes([feature, i]), shape.seed) for i in range(0, k, 2)] for feature in range(shape.d)
    )
    odd = k % 2

    def hashes(key: Key) -> Hashes:
        if isinstance(key, str):
            key = key.encode("utf-8", "surrogatepass")
        found: Hashes = ()
        for seed in whole_seeds:
            found += hash_pair(key, seed)
        cut = 0
        for seeds in field_seeds:
            if odd:
                found = found[:-1]
            cut = key.replace(b"=", b"/").rfind(b"/", 0, cut - 1) + 1
            # Fields repeat from site to site, and a repeated feature is always "seen". Seeding with the rest
            # of the key makes the features independent, as equation 12 assumes.
            rest, field = hash32(key[:cut]), key[cut:]
            for seed in seeds:
                found += hash_pair(field, seed ^ rest)
        return found[:-1] if odd else found

    return hashes
