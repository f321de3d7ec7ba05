import pytest

pytest.register_assert_rewrite("harness", "box")

from harness import Lab  # noqa: E402
from harness.fixtures import require_rig  # noqa: E402


@pytest.fixture(params=["h1", "h2"], ids=lambda protocol: f"origin-{protocol}")
def lab(request):
    """The end-to-end harness's lab, once for each protocol between the proxy and the origin."""
    require_rig()
    with Lab() as made:
        made.origin_protocol = request.param
        yield made
