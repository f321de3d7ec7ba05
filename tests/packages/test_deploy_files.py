"""The dashboard, the alerts, the workflows and the formula, each by the tool that knows its format."""

import json
import re
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
MONITORING = CHECKOUT / "deploy/monitoring"


def test_every_metric_and_label_in_the_dashboard_and_the_alerts_is_real(lab):
    origin = lab.origin()
    proxy = lab.serve([origin.endpoint(provider="api")])
    proxy.client().get(origin.url())
    proxy.records(1)
    samples = re.findall(r"^(\w+)(\{.*\})? ", proxy.status_page("/metrics").body.decode(), re.MULTILINE)
    labels = {name: {"instance", *re.findall(r'(\w+)="', given)} for name, given in samples}
    for file in ["dashboard.json", "alerts.yaml"]:
        uses = re.findall(
            r"(?:by \((\w+)\) \((?:rate\()?)?(keyweir_\w+)(\{[^}]*\})?", (MONITORING / file).read_text()
        )
        assert len(uses) > 5
        for grouping, name, selector in uses:
            assert {*re.findall(r"(\w+)!?=", selector), grouping or "instance"} <= labels[name], name


@pytest.mark.rig("promtool")
def test_the_alerts_fire_and_the_dashboard_s_queries_parse(lab):
    lab.run("promtool", "test", "rules", Path(__file__).with_name("alerts_test.yaml"))
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [
        each["expr"].replace("$__rate_interval", "1m") for panel in panels for each in panel["targets"]
    ]
    rules = [{"record": f"query{number}", "expr": query} for number, query in enumerate(queries)]
    lab.run(
        "promtool", "check", "rules", lab.write("queries.yaml", {"groups": [{"name": "all", "rules": rules}]})
    )


@pytest.mark.rig("actionlint")
def test_the_workflows_are_valid(lab):
    workflows = sorted(CHECKOUT.glob(".github/workflows/*.yml"))
    assert workflows
    lab.run("actionlint", *workflows)


@pytest.mark.rig("ruby")
def test_the_formula_loads_and_names_its_own_checkout(lab):
    """Against a stand-in for Homebrew, which takes any call."""
    stand_in = "class Formula; def self.head(url, **) = puts(url); def self.method_missing(*, **) = nil; end"
    formula = CHECKOUT / "HomebrewFormula/keyweir.rb"
    stand_in += "; def Formula.test = nil"
    assert (
        lab.run("ruby", "-e", f"{stand_in}; load ARGV[0]", formula).stdout.strip()
        == CHECKOUT.resolve().as_uri()
    )
