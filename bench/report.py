"""Results as Markdown."""

import os
import platform
import re
from pathlib import Path

from bench.contender import Result
from bench.scenarios import Scenario
from bench.workload import Figures


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{os.cpu_count()} cores ({named[1] if named else platform.machine()}), {memory:.0f} GiB, "
        f"{platform.system()} {platform.release()}, Python {platform.python_version()}. "
        f"Load average at the start: {os.getloadavg()[0]:.1f}. The model is scripted."
    )


def table(corner: str, rows: dict[str, Figures]) -> str:
    columns = list(next(iter(rows.values())))
    cells = [[corner, *columns], ["---", *["---:"] * len(columns)]]
    cells += [[name, *(_number(figures[column]) for column in columns)] for name, figures in rows.items()]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def comparison(scenario: Scenario, model: str, results: dict[str, Result]) -> str:
    lines = [table(f"Model: {model}", {f"{name} ({r.versions})": r.figures for name, r in results.items()})]
    peers = {name: result.figures[scenario.headline] for name, result in results.items()}
    ours = peers.pop("perennial", None)
    if ours is not None and peers:
        best = scenario.best(list(peers.values()))
        leader = next(name for name, figure in peers.items() if figure == best)
        lines.append(
            f"\nPerennial's {scenario.headline} is {ours / best:.2f} times the best peer's ({leader})."
        )
    return "\n".join(lines)


def _number(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"
