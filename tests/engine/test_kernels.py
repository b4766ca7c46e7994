from numba.core.caching import CacheImpl

from fitwell.engine.kernels import kernel, summing_kernel


def test_kernels_compile_where_numba_has_no_folder_for_its_cache(monkeypatch):
    def double(x):
        return 2 * x

    assert kernel(double).stats.cache_path
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    assert kernel(double)(2) == summing_kernel(double)(2) == 4
