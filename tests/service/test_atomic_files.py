import os

import pytest

from service.atomic_files import write_atomically


def test_replacement_follows_links_and_keeps_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o600)
    link.symlink_to(target)
    with write_atomically(link) as temporary_path:
        assert temporary_path.stat().st_mode & 0o777 == 0o600
        temporary_path.write_text("new")
        assert target.read_text() == "old"
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)
    assert link.is_symlink()
    assert sorted(os.listdir(tmp_path)) == ["link", "target"]


def test_failed_write_leaves_old_file(tmp_path):
    target = tmp_path / "target"
    target.write_text("old")
    with pytest.raises(TypeError), write_atomically(target) as temporary_path:
        temporary_path.write_bytes("not bytes")
    assert (os.listdir(tmp_path), target.read_text()) == (["target"], "old")


def test_pipe_is_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with write_atomically(pipe) as path:
        assert path == pipe
    assert pipe.is_fifo()
