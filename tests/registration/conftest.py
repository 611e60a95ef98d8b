import gc

import pytest


@pytest.fixture(scope="module", autouse=True)
def _fewer_collections():
    """Tracing makes many objects that last, and the collector would go through them again and again."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000, *usual[1:])
    yield
    gc.set_threshold(*usual)
