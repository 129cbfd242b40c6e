"""The dashboards and the alerts, as they are committed."""

import json
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
ALERTS = ROOT / "helm/perennial/alerts.yaml"


def alerts():
    return [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]


def dashboards():
    return {path: json.loads(path.read_text()) for path in sorted(ROOT.glob("helm/perennial/dashboards/*"))}
