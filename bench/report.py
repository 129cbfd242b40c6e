"""Results as Markdown."""

import os
import platform
import re
from pathlib import Path

from bench.contender import Result
from bench.scenarios import Scenario


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{os.cpu_count()} cores ({named[1] if named else platform.machine()}), {memory:.0f} GiB, "
        f"{platform.system()} {platform.release()}, Python {platform.python_version()}. "
        f"Load average at the start: {os.getloadavg()[0]:.1f}. The model is scripted."
    )


def table(scenario: Scenario, model: str, results: dict[str, Result]) -> str:
    columns = list(next(iter(results.values())).figures)
    rows = [[f"Model: {model}", *columns, "Versions"], ["---", *["---:"] * len(columns), "---"]]
    for name, result in results.items():
        rows.append([name, *(_number(result.figures[column]) for column in columns), result.versions])
    lines = [f"| {' | '.join(row)} |" for row in rows]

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
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.1f}"
