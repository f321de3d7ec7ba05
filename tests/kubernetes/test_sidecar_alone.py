"""What the sidecar's two commands do without a cluster, in the namespaces of tests/rigs/isolate."""

import pytest
from manifests import require

pytestmark = pytest.mark.rig


def test_the_ceiling_bounds_the_policy_but_not_the_bypass(lab):
    def start(method):
        ceiling = {"version": 1, "endpoints": [{"host": "api.test", "allow": ["GET /**"]}]}
        lab.configure(
            [{"host": "api.test", "allow": [f"{method} /user"]}],
            ceiling=lab.write("ceiling.yaml", ceiling),
            bypass=["db.data.svc:5432"],
        )
        return lab.keyweir("sidecar", "serve", env={"KEYWEIR_POD_IP": "127.0.0.1"}, status=2).stderr

    assert "wider than the ceiling" in start("DELETE")
    # With a good policy, it gets as far as the pod's volumes, which are not here.
    assert "/var/run/" in start("GET")


def test_nft_takes_the_rules_for_a_wide_bypass(lab):
    require("nft")
    lab.configure([], bypass=["fd00::/8", "128.0.0.0/1", "10.1.2.3:8125"])
    rules = lab.keyweir("sidecar", "redirect", "--print").stdout
    lab.run("nft", "--check", "-f", lab.write("rules.nft", rules))
