"""What a column's header says: a field's name, its unit, and whether it holds codes, dates or passing states."""

import re
import unicodedata
from collections.abc import Container

from qda_crawler.extract.text import words
from qda_crawler.extract.units import is_currency

MAX_NAME = 48
#: These identify a row all by themselves.
ROW_IDS = words("id rowid uuid guid pk objectid link")
_IDS = ROW_IDS | words(
    "code key isin cusip wkn sku ean gtin upc isbn issn doi iata icao iso iso2 iso3 ticker symbol slug ref reference "
    "identifier kennung kennzeichen schlussel codigo codice identifiant fips geoid ags nuts insee siren siret lei cik"
)
_NUMBERINGS = words("no nr num number nummer numero")
_OTHER_CODES = words(
    "zip zipcode postcode postal plz cp phone telephone tel telefon fax ip version naics nace postleitzahl"
)
_CODE_ENDINGS = ("nummer", "code", "schlussel", "leitzahl", "代码", "编号", "コード", "番号")
_COUNTING = words("of de des di per anzahl count total")
_TIMES = words(
    "date day month quarter year yr period time timestamp datetime week season datum tag monat quartal jahr zeit "
    "zeitraum stichtag jour mois annee an periode fecha dia mes ano anno data jaar 年 年份 日期 年度 год дата"
)
_YEARS = words("year yr jahr annee ano anno jaar 年 年份 год founded built")
_EVENTS = words("founded built opened established born created published since launched gegrundet baujahr at")
_PASSING = words(
    "status updated modified changed last latest current as stand aktualisiert trend change rating availability "
    "available stock note notes comment comments remark remarks summary bemerkung etat statut estado "
    "active open condition weather outlook badge"
)
_RANKS = words("rank pos rang platz puesto")
_NAMES = words("name title titel nom nombre nome naam bezeichnung 名称")
_UNITS = words(
    "% ‰ pp bp bps mm cm m km m2 m² km2 km² m3 m³ ha ft mi acres mg g kg t kt mt lb lbs tonnes tons l ml hl "
    "w kw mw gw wh kwh mwh gwh twh v hp hpa bar ppm ppb db °c °f ° s ms min h hours days years mph mpg kb mb gb tb "
    "bytes thousand thousands million millions billion billions mn bn mio mrd tsd"
)
_UNIT_PLACES = re.compile(
    r"\s*[(\[](?:in |en )?([^()\[\]]{1,30})[)\]]$|(?:,| in| en| /) ([^,]{1,20})$|\s*([%€$£]|(?<= )[A-Z]{3})$"
)


def _words(label: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z\d])(?=[A-Z][a-z]|ID\b)", " ", label).replace("%", " pct ").casefold()
    # Accents go from Latin letters only: in other scripts the marks are part of the word.
    plain = re.sub("(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", spaced))
    kept = (char if unicodedata.category(char)[0] in "LMN" else " " for char in unicodedata.normalize("NFC", plain))
    return "".join(kept).split()


def field_name(labels: list[str], taken: Container[str]) -> str:
    """A name in lower case with underscores, from the first label that gives a free one."""
    names = ["_".join(_words(label))[:MAX_NAME].rstrip("_") for label in labels]
    names = [f"n_{name}" if name[0].isdigit() else name for name in names if name]
    number = 1
    while not (free := [name for name in names if name not in taken]):
        number += 1
        names.append(f"{names[0]}_{number}")
    return free[0]


def split_unit(label: str) -> tuple[str, str | None]:
    """`Price (EUR/t)` as `Price` and `EUR/t`."""
    if match := _UNIT_PLACES.search(label):
        unit = next(filter(None, match.groups())).strip()
        parts = [part.rstrip(".") for part in re.split(r"[ /]+", unit)]
        if any(part.casefold() in _UNITS or is_currency(part, "en_US") for part in parts if part):
            return label[: match.start()], unit
    return label, None


def is_row_id(label: str) -> bool:
    return "".join(_words(label)) in ROW_IDS


def is_identifier(label: str) -> bool:
    said = _words(label)
    if not said or not _COUNTING.isdisjoint(said):
        return False
    if said[0] in ("id", "code", "iso") or said[-1] in _IDS or said[-1].endswith(_CODE_ENDINGS):
        return True
    # In `Farms (number)` it is the unit.
    numbered = label.endswith("#") or (len(said) > 1 and said[-1] in _NUMBERINGS)
    return numbered and not re.search(r"[(,/]", label)


def is_numbering(label: str) -> bool:
    """`No.` may head an identifier, a running number or the votes against."""
    return label.strip() in ("#", "№") or "".join(_words(label)) in _NUMBERINGS


def is_shared_code(label: str) -> bool:
    """A code that many rows may have, such as a postcode."""
    said = _words(label)
    if _OTHER_CODES.isdisjoint(said) or not _COUNTING.isdisjoint(said):
        return False
    return said[-1] in _OTHER_CODES | _IDS | _NUMBERINGS


def is_period(label: str) -> bool:
    said = _words(label)
    return not _TIMES.isdisjoint(said) and "per" not in said


def is_year(label: str) -> bool:
    return "".join(_words(label)) in _YEARS


def is_dated(label: str) -> bool:
    return is_period(label) or not _EVENTS.isdisjoint(_words(label)) or "updated" in _words(label)


def is_passing(label: str) -> bool:
    """Whether a row is likely to have another value here next time."""
    return not _PASSING.isdisjoint(_words(label)) or is_rank(label)


def is_rank(label: str) -> bool:
    return "".join(_words(label)) in _RANKS or "rank" in _words(label)


def is_name(label: str) -> bool:
    return not _NAMES.isdisjoint(_words(label))
