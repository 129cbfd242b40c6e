"""The alert rules, under the real promtool."""

import re
import subprocess
from pathlib import Path

import yaml

from tests.servers import prometheus_program
from tests.telemetry.shipped import ROOT, alerts

CASES = Path(__file__).with_name("alert_cases.yaml")


def test_the_alerts_fire_and_stay_quiet_as_their_cases_say():
    ran = subprocess.run(
        [prometheus_program("promtool"), "test", "rules", CASES], capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_every_alert_has_a_case_that_fires_and_one_that_does_not():
    cases = yaml.safe_load(CASES.read_text())["tests"]
    quiet = {
        each["alertname"] for case in cases for each in case["alert_rule_test"] if not each["exp_alerts"]
    }
    firing = {
        re.search(r'alertname="(\w+)", alertstate="firing"', each["expr"])[1]
        for case in cases
        for each in case["promql_expr_test"]
        if each["exp_samples"]
    }
    assert quiet == firing == {alert["alert"] for alert in alerts()}


def test_every_alert_leads_to_its_own_entry_in_the_runbooks():
    entries = re.findall(r"^### (.*)", (ROOT / "docs/runbooks.md").read_text(), re.MULTILINE)
    assert entries == [alert["alert"] for alert in alerts()]
    assert [alert["annotations"]["runbook"] for alert in alerts()] == [
        f"docs/runbooks.md#{entry.lower()}" for entry in entries
    ]
