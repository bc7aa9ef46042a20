"""The portal's made-up data. Each edition changes some values of the one before, so that runs have a history."""

import math
from datetime import date, timedelta
from random import Random
from typing import NamedTuple

REGIONS = ["Nordmark", "Ostheide", "Seenland", "Südhang", "Talgrund", "Westküste"]
CITIES = ["Eastport", "Highfield", "Lakeside"]
_THEMES = ["Harbour", "Meadow", "Summit", "River", "Beacon", "Orchard"]
_KINDS = ["Equity", "Bond", "Balanced", "Property"]


class Price(NamedTuple):
    month: date
    region: str
    low: float
    mean: float | None
    tonnes: int


class Fund(NamedTuple):
    isin: str
    name: str
    assets: float
    fee: float
    as_of: date


def _revision_factor(seed: str, edition: int, chance: float, spread: float) -> float:
    rng = Random(f"revision {seed}")
    factor = 1.0
    for _ in range(edition):
        change = rng.gauss(0, spread)
        if rng.random() < chance:
            factor *= 1 + change
    return factor


def grain_prices(year: int, edition: int) -> list[Price]:
    prices = []
    for month in range(1, 13):
        for region_index, region in enumerate(REGIONS):
            rng = Random(f"{year} {month} {region}")
            mean = 205 + 6 * region_index + 14 * (year - 2024) + 18 * math.sin(month / 2) + rng.gauss(0, 5)
            mean *= _revision_factor(f"{year} {month} {region}", edition, 0.08, 0.03)
            reported = rng.random() > 0.03
            tonnes = round(rng.lognormvariate(8.5, 0.5))
            prices.append(Price(date(year, month, 1), region, mean * 0.93, mean if reported else None, tonnes))
    return prices


def funds(edition: int) -> list[Fund]:
    result = []
    for number in range(min(20 + edition, len(_THEMES) * len(_KINDS))):
        rng, isin = Random(number), f"XS{number * 7919 + 2400100300}"
        name = f"{_THEMES[number % len(_THEMES)]} {_KINDS[number // len(_THEMES)]} Fund"
        assets = rng.lognormvariate(6, 0.9) * _revision_factor(isin, edition, 0.7, 0.05)
        result.append(Fund(isin, name, assets, rng.uniform(0.1, 1.8), date(2025, 9, 1) + timedelta(weeks=edition)))
    return result


def air_quality(city: str) -> list[tuple[date, float]]:
    rng = Random(city)
    level = rng.uniform(12, 35)
    return [(date(2025, 9, 1) + timedelta(days=day), level * rng.lognormvariate(0, 0.35)) for day in range(30)]
