"""The Grafana dashboards. `python -m helm.dashboards` writes them to helm/perennial/dashboards/."""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from . import computers, executors, fleet, spend

FOLDER = Path(__file__).parents[1] / "perennial/dashboards"


def files() -> dict[Path, str]:
    boards = [module.build() for module in (fleet, spend, executors, computers)]
    encode = JSONEncoder(sort_keys=True, indent=2).encode
    return {FOLDER / f"{board.uid}.json": encode(board) + "\n" for board in boards}
