import pytest

from shelfrank.core import hardware


@pytest.mark.parametrize(("limit", "cores"), [("max 100000", 8), ("250000 100000", 3)])
def test_cgroup_quota_limits_the_core_count(tmp_path, monkeypatch, limit, cores):
    (tmp_path / "cpu.max").write_text(limit)
    monkeypatch.setattr(hardware, "CGROUP_CPU_LIMIT", tmp_path / "cpu.max")
    monkeypatch.setattr("os.process_cpu_count", lambda: 8)
    assert hardware.count_usable_cores() == cores
