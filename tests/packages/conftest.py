import pytest

pytest.register_assert_rewrite("harness")
pytest_plugins = ["harness.fixtures"]


def pytest_itemcollected(item):
    item.add_marker("rig")
