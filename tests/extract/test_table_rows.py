"""Tables of which only some rows are data, and amounts that are split over two cells."""

from tests.extract.test_embedded import COLUMNS
from tests.extract.test_page import read, values


def test_selected_rows_are_read_under_their_header_even_if_hidden():
    rows = "<tr class=d><td>1<td>a<tr><td>Office<td>Source<tr class=d hidden><td>2<td>b<tr hidden><td>3<td>c"
    page = read(f'table = "tr.d"\n{COLUMNS}', f"<table><tr><th>Value<th>Name{rows}</table>")
    assert values(page) == [("a", 1), ("b", 2)] and not page.rejects


def test_a_closing_bracket_in_the_next_cell():
    rows = "<tr><td>a<td>(1,200<td>)<tr><td>b<td>7<td><tr><td>c<td>(5<td>"
    page = read(f'table = "table"\n{COLUMNS}', f"<table><tr><th>Name<th>Value<th>{rows}</table>")
    assert values(page)[:2] == [("a", -1200), ("b", 7)] and [reject.raw for reject in page.rejects] == ["(5"]
