from pathlib import Path

import pytest

from shelfrank import ShelfrankError
from shelfrank.storage import files


def test_directory_is_restored_after_an_interrupt_between_renames(tmp_path, monkeypatch):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/old").touch()
    monkeypatch.setattr(Path, "replace", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
    with (
        pytest.raises(KeyboardInterrupt),
        files.write_atomically(tmp_path / "model") as temporary_path,
    ):
        temporary_path.mkdir()
    assert [path.name for path in tmp_path.rglob("*")] == ["model", "old"]


def test_directory_is_restored_after_a_kill_between_renames(tmp_path):
    (files.get_hidden_sibling(tmp_path / "model", "write") / "backup/weights").mkdir(parents=True)
    with pytest.raises(ValueError), files.write_atomically(tmp_path / "model"):
        raise ValueError
    assert [path.name for path in tmp_path.rglob("*")] == ["model", "weights"]


def test_concurrent_writer_is_refused_and_stale_files_are_removed(tmp_path):
    target = tmp_path / "out.csv"
    stale_path = files.get_hidden_sibling(target, "write") / "write/out.csv"
    stale_path.parent.mkdir(parents=True)
    stale_path.write_text("partial")
    with files.write_atomically(target) as temporary_path:
        assert not temporary_path.exists()
        temporary_path.write_text("first")
        with pytest.raises(ShelfrankError, match="another run"), files.write_atomically(target):
            pass
    assert target.read_text() == "first" and list(tmp_path.iterdir()) == [target]
