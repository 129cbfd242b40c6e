"""What can be known of the dashboards without a server. test_prometheus.py runs their queries."""

import re
from itertools import product

from helm.dashboards import files
from tests.telemetry.shipped import dashboards


def test_the_committed_dashboards_are_what_the_generator_writes():
    committed = {path: path.read_text() for path in dashboards()}
    assert committed == files(), "Run `python -m helm.dashboards`."


def test_the_panels_fill_the_grid_and_none_covers_another():
    for board in dashboards().values():
        cells = [
            cell
            for place in (panel["gridPos"] for panel in board["panels"])
            for cell in product(
                range(place["x"], place["x"] + place["w"]), range(place["y"], place["y"] + place["h"])
            )
        ]
        assert sorted(cells) == list(product(range(24), range(len(cells) // 24))), board["title"]


def test_a_dashboard_uses_the_variables_that_it_has_and_no_others():
    for board in dashboards().values():
        used = set(re.findall(r"\$\{?([a-z]\w+)", str(board["panels"])))
        assert used == {variable["name"] for variable in board["templating"]["list"]}
