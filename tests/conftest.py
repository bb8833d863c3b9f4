import pytest
from hypothesis import HealthCheck, settings

from support import undeclared_signatures

# Seeded, and with no deadline, since a first example may have to compile.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile(
    "thorough", settings.get_profile("seeded"), derandomize=False, max_examples=3000
)
settings.register_profile("brief", settings.get_profile("seeded"), max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def kernels_are_called_as_declared():
    """`cs233fast warm` would miss any other signature."""
    yield
    assert not undeclared_signatures()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Start each half with other targets' tests, so that the two workers finish together."""
    for item in items:
        if "cluster" in getattr(item, "fixturenames", ()):
            item.add_marker("slow")
    longest = [
        i for i in items if i.path.name == "test_targets.py" and i.get_closest_marker("slow")
    ]
    rest = [item for item in items if item not in longest]
    middle = len(rest) // 2
    items[:] = [*longest[::2], *rest[:middle], *longest[1::2], *rest[middle:]]
