"""The bounded cache."""

import time

from arena.cache import BoundedCache
from tests.support import on_threads


def test_the_least_recently_used_goes_first():
    cache = BoundedCache(3)
    for key in "abcad":
        assert cache.get(key, key.upper) == key.upper()
    assert set(cache.entries) == set("acd")


def test_a_large_cache_stays_nearly_full():
    cache = BoundedCache(640)
    for key in range(2000):
        cache.get(key, list)
        assert min(key + 1, 630) <= len(cache) <= 640
    assert max(cache.entries) - min(cache.entries) == len(cache) - 1


def test_threads_make_a_value_once():
    cache = BoundedCache(2)
    values = on_threads(lambda _: cache.get("key", lambda: time.sleep(0.01) or object()), 8)
    assert len(set(values)) == 1


def test_a_closed_cache_keeps_nothing():
    cache = BoundedCache(2)
    assert cache.get("key", lambda: cache.close() or 5) == 5
    assert len(cache) == 0
