"""Finds the value that a new row follows, where the key has a date. The rest of the key names the row's series."""

from qda_crawler.rows import Value
from qda_crawler.store.rows import ComparedBlock, RowWriter

Series = tuple[Value, ...]


class LastValues:
    def __init__(self, writer: RowWriter) -> None:
        self._writer = writer
        #: For each field, the date, the value and the unit of the last value of each series before this run.
        self._latest: dict[str, dict[Series, tuple[str, Value, str | None]]] = {}

    def steps(self, compared: ComparedBlock, name: str) -> dict[object, tuple[Value, Value]]:
        """Return the last stored value and a later one from the block, for each series that has both."""
        site = self._writer.site
        date = next((one for one in site.shape.key if site.shape.types.get(one) == "date"), None)
        if date is None:
            return {}
        field_id = site.field_ids[name]
        place = list(site.field_ids).index(name)
        # A row that was added while the field was held has no value yet.
        held = [i for i, old in compared.differing.items() if field_id in old.held and old.values[place] is None]
        if not (indexes := [*compared.new, *held]):
            return {}
        labels = [one for one in site.shape.key if one != date and one in site.shape.types]
        latest, block = self._latest_values(name, date, labels), compared.block
        dates, column = block.column(date).values, block.column(name)
        label_columns = [block.column(label).values for label in labels]
        steps: dict[object, tuple[Value, Value]] = {}
        for index in indexes:
            series = tuple(values[index] for values in label_columns)
            value, unit, _ = column.cell(index)
            last = latest.get(series)
            if last and value is not None and str(dates[index]) > last[0] and unit == last[2]:
                steps[series] = last[1], value
        return steps

    def _latest_values(self, name: str, date: str, labels: list[str]) -> dict[Series, tuple[str, Value, str | None]]:
        if name not in self._latest:
            records = sorted(self._writer.latest_values(name, [date, *labels]), key=lambda record: str(record[2]))
            self._latest[name] = {tuple(series): (str(day), value, unit) for value, unit, day, *series in records}
        return self._latest[name]
