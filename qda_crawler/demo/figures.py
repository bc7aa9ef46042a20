"""The portal's made-up figures. Each edition revises some of the one before, so that runs have a history."""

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


def _revision(seed: str, edition: int, chance: float, spread: float) -> float:
    dice = Random(f"revision {seed}")
    return math.prod(1 + dice.gauss(0, spread) * (dice.random() < chance) for _ in range(edition))


def grain_prices(year: int, edition: int) -> list[Price]:
    prices = []
    for month in range(1, 13):
        for place, region in enumerate(REGIONS):
            dice = Random(f"{year} {month} {region}")
            mean = 205 + 6 * place + 14 * (year - 2024) + 18 * math.sin(month / 2) + dice.gauss(0, 5)
            mean *= _revision(f"{year} {month} {region}", edition, 0.08, 0.03)
            reported = dice.random() > 0.03
            tonnes = round(dice.lognormvariate(8.5, 0.5))
            prices.append(Price(date(year, month, 1), region, mean * 0.93, mean if reported else None, tonnes))
    return prices


def funds(edition: int) -> list[Fund]:
    listed = []
    for number in range(min(20 + edition, len(_THEMES) * len(_KINDS))):
        dice, isin = Random(number), f"XS{number * 7919 + 2400100300}"
        name = f"{_THEMES[number % len(_THEMES)]} {_KINDS[number // len(_THEMES)]} Fund"
        assets = dice.lognormvariate(6, 0.9) * _revision(isin, edition, 0.7, 0.05)
        listed.append(Fund(isin, name, assets, dice.uniform(0.1, 1.8), date(2025, 9, 1) + timedelta(weeks=edition)))
    return listed


def air_quality(city: str) -> list[tuple[date, float]]:
    dice = Random(city)
    level = dice.uniform(12, 35)
    return [(date(2025, 9, 1) + timedelta(days=day), level * dice.lognormvariate(0, 0.35)) for day in range(30)]
