"""An atomic write keeps the permissions, owner and group of the file that it replaces."""

import os
import stat

import pytest
from support import load

import piecemill
from piecemill.base.atomic import atomic_write, atomic_write_all

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


def rows_beside(path):
    (rows := path.with_name("rows.jsonl")).write_text('{"text": "tide"}\n')
    return rows


WRITERS = {
    "tokenizer.json": lambda tok, path: tok.save(path),
    "tokenizer_config.json": lambda tok, path: tok.save(path.parent),
    "model.mill": lambda tok, path: tok.compile(path),
    "ids.bin": lambda tok, path: piecemill.write_corpus(tok, rows_beside(path), path),
    "ids.idx": lambda tok, path: piecemill.write_corpus(
        tok, rows_beside(path), path.with_suffix("")
    ),
}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("permissions", [0o600, 0o640, 0o666, 0o444], ids=oct)
def test_every_writer_keeps_permissions(name, permissions, tmp_path):
    WRITERS[name](load("minilm"), path := tmp_path / name)
    path.chmod(permissions)
    first, permissions = path.stat().st_ino, mode(path)  # Windows keeps only "read-only".
    WRITERS[name](load("minilm"), path)
    assert (mode(path), path.stat().st_ino != first) == (permissions, True)


@posix
def test_the_new_content_is_private_while_it_is_written(tmp_path):
    (path := tmp_path / "a").write_bytes(b"old")
    path.chmod(0o600)
    os.utime(path, (0, 0))
    with atomic_write(path):
        assert [mode(each) for each in tmp_path.iterdir()] == [0o600] * 2
    assert path.stat().st_mtime > 0


def test_a_new_file_follows_the_umask(tmp_path):
    (tmp_path / "plain").touch()
    atomic_write_all({tmp_path / "new": b"a"})
    assert mode(tmp_path / "new") == mode(tmp_path / "plain")


@posix
def test_the_owner_and_group_stay(tmp_path):
    (path := tmp_path / "a").touch()
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), (os.getgroups() or [-1])[-1])
    os.chown(path, *owner)
    before = path.stat()
    atomic_write_all({path: b"new"})
    assert (path.stat().st_uid, path.stat().st_gid) == (before.st_uid, before.st_gid)
