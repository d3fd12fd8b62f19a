import fcntl
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from bnnbench.core import files
from bnnbench.core.errors import StoreError
from bnnbench.core.files import is_locked, locked, supports_locks, try_lock, write_atomically

HOLDER = """
import pathlib, sys
from bnnbench.core.files import locked
with locked(pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()
"""
NOBODY = 65534


def test_a_lock_dies_with_its_process(tmp_path):
    path, pipes = tmp_path / "new" / "a.lock", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", HOLDER, path], env=environment, **pipes) as holder:
        holder.stdout.readline()
        assert is_locked(path) and try_lock(path) is None
        holder.kill()
    assert not is_locked(path)


def test_a_waiter_says_so_and_then_excludes_newcomers(tmp_path, monkeypatch):
    path, waiting, seen = tmp_path / "a.lock", threading.Event(), []
    monkeypatch.setattr(files.logger, "warning", lambda text: (seen.append(text), waiting.set()))

    def wait():
        with locked(path, "Waiting."):
            seen.append(try_lock(path))

    waiter = threading.Thread(target=wait)
    with locked(path, "Not waiting."):
        waiter.start()
        assert waiting.wait(60)
        seen.append("released")
    waiter.join()
    assert seen == ["Waiting.", "released", None]


def test_probing_leaves_nothing(tmp_path):
    assert not is_locked(tmp_path / "new" / "a.lock")
    assert supports_locks(tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_probing_works_in_a_read_only_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    held, free, user = Path("held.lock"), Path("free.lock"), os.geteuid()
    free.touch()
    with locked(held):
        for path in (held, free, tmp_path):
            path.chmod(0o555)
        os.seteuid(user or NOBODY)  # root may write anywhere
        try:
            assert is_locked(held) and not is_locked(free)
            with pytest.raises(StoreError, match=r"cannot write free\.lock: Permission denied"):
                try_lock(free)
        finally:
            os.seteuid(user)
            tmp_path.chmod(0o700)


@pytest.mark.parametrize("number", [37, 95, 524])
def test_without_flock_work_goes_on_after_one_warning(tmp_path, monkeypatch, caplog, number):
    def refuse(file, operation):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(files, "_devices_without_locks", set())
    with locked(tmp_path / "a.lock"), try_lock(tmp_path / "b.lock"):
        assert not is_locked(tmp_path / "a.lock")
    assert not supports_locks(tmp_path / "new")
    (warning,) = caplog.messages
    assert str(tmp_path) in warning and "one command at a time" in warning


def test_writing_over_the_current_folder_is_an_error_that_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StoreError, match="cannot write"):
        write_atomically(Path(), "text")
    assert list(tmp_path.iterdir()) == []
