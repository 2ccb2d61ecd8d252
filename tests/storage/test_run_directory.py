import pytest

from shelfrank import InputError
from shelfrank.storage.run_directory import open_run_directory


def test_step_replaces_its_own_file_and_refuses_a_users(tmp_path):
    with open_run_directory(tmp_path, []) as directory:
        for text in ("first", "second"):
            directory.run_step("own.txt", text, lambda path, text=text: path.write_text(text))
        (tmp_path / "other.txt").write_text("user")
        with pytest.raises(InputError, match="would be overwritten"):
            directory.run_step("other.txt", None, lambda path: path.write_text("step"))
    assert (tmp_path / "own.txt").read_text() == "second"
    assert (tmp_path / "other.txt").read_text() == "user"
