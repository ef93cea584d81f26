import joblib
import pytest

from gpuoob.utils.threads import get_thread_count, parallel_map


def test_thread_count_follows_the_environment(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setenv("GPUOOB_NUM_THREADS", "7")
    assert get_thread_count() == 7
    monkeypatch.delenv("GPUOOB_NUM_THREADS")
    assert get_thread_count() == 3
    monkeypatch.delenv("OMP_NUM_THREADS")
    assert get_thread_count() == joblib.cpu_count()


def test_parallel_map_keeps_order_when_nested():
    results = parallel_map(lambda row: parallel_map(lambda column: row * column, range(3), 4), range(50), 4)
    assert results == [[0, row, 2 * row] for row in range(50)]


def test_parallel_map_propagates_exceptions():
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda item: 1 / (item - 20), range(50), 4)
