"""A dashboard: its variables, its links to the others, and its rows."""

from collections.abc import Mapping, Sequence
from itertools import count

from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.models import dashboard as model

from .panels import SOURCE, Panel

WIDTH = 24
TAG = "perennial"

# Each variable, with the query that lists its values.
BY_TENANT = {
    "tenant": "label_values(perennial_agents, tenant)",
    "definition": 'label_values(perennial_agents{tenant=~"$tenant"}, definition)',
}


def dashboard(
    name: str, about: str, filters: Mapping[str, str], rows: Mapping[str, Sequence[Panel]]
) -> model.Dashboard:
    """A row's panels share its width."""
    others = build.DashboardLink("Perennial").type(model.DashboardLinkType.DASHBOARDS).tags([TAG])
    # The SDK's default hides the links in a menu.
    others.build().placement = None  # type: ignore[assignment]
    board = (
        build.Dashboard(f"Perennial / {name}")
        .uid(f"perennial-{name.split()[0].lower()}")
        .description(about)
        .tags([TAG])
        .time("now-6h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.keep_time(True).include_vars(True))
        .with_variable(build.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    )
    for variable, query in filters.items():
        board.with_variable(_filter(variable, query))
    ids = count(1)
    for title, panels in rows.items():
        board.with_row(build.Row(title).id(next(ids)))
        for panel in panels:
            board.with_panel(panel.id(next(ids)).span(WIDTH // len(panels)))
    return board.build()


def _filter(name: str, query: str) -> build.QueryVariable:
    return (
        build.QueryVariable(name)
        .label(name.capitalize())
        .datasource(SOURCE)
        .query(query)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".*")
        .current(model.VariableOption(True, "All", "$__all"))
    )
