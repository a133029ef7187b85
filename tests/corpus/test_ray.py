"""Ray Data on a local cluster, against the result of one process."""

import doctest
import gzip
import json
import os
import tempfile
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import spawn
from support import OWN_TEXTS, load, model_path, prose, splices

import piecemill
from piecemill.corpus import distributed
from piecemill.corpus.distributed import cluster

pytestmark = [
    pytest.mark.skipif(not find_spec("ray"), reason="needs `pip install 'ray[data]'`"),
    pytest.mark.filterwarnings("ignore"),
]


@pytest.fixture(scope="module", autouse=True)
def _never_another_cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RAY_ADDRESS", raising=False)
        yield


@pytest.fixture(scope="module")
def homes():
    """With a short path, as Ray may put its sockets here."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture(scope="module")
def ray(homes):
    with ExitStack() as stack:
        with mock.patch("tempfile.tempdir", str(homes)):
            stack.enter_context(cluster())
        import ray

        yield ray


@pytest.fixture
def files(tmp_path):
    """The first is far the slowest, and takes several batches."""
    texts = [f"{n} {prose()[n : n + 5000]}" for n in range(4000)] + OWN_TEXTS
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    (tmp_path / "0.jsonl.gz").write_bytes(gzip.compress(lines.encode(), 1))
    (tmp_path / "1.txt").write_text("")
    pq.write_table(pa.table({"text": splices(50)}), tmp_path / "2.parquet")
    (tmp_path / "3.txt").write_text("one\n\ntwo\n")
    return sorted(tmp_path.iterdir())


def assert_same_as_one_process(files, prefix):
    done = piecemill.write_corpus(
        load("gpt2"), files, prefix.with_name("alone"), unit="line", max_length=100
    )
    for path in done.files:
        assert prefix.with_suffix(path.suffix).read_bytes() == path.read_bytes()


def test_the_command_starts_its_own_cluster(files, tmp_path):
    arguments = ("-m", model_path("gpt2"), *files, "-o", tmp_path / "ray", "--max-length", 100)
    result = spawn("corpus", *arguments, "--unit", "line", "--ray")
    assert result.status == 0, result.err
    assert_same_as_one_process(files, tmp_path / "ray")


def test_a_local_cluster_is_on_loopback(ray):
    assert {node["NodeManagerAddress"] for node in ray.nodes()} <= {"127.0.0.1", "::1"}


def test_the_command_joins_the_cluster_at_ray_address(ray, homes, files, tmp_path):
    address = ray.get_runtime_context().gcs_address
    # That home has the token of the cluster that this test started.
    env = {"RAY_ADDRESS": address, "HOME": str(next(homes.glob("piecemill-*")))}
    env |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    arguments = ("-m", model_path("gpt2"), *files[2:], "-o", tmp_path / "ray", "--max-length", 100)
    result = spawn("corpus", *arguments, "--unit", "line", "--ray", env=os.environ | env)
    assert result.status == 0, result.err
    assert_same_as_one_process(files[2:], tmp_path / "ray")


def test_the_stage_gives_the_ids_of_encode_batch(ray):
    texts, options = OWN_TEXTS + splices(200), {"max_length": 20, "eos": False}
    table = pa.table({"n": range(len(texts)), "body": texts})
    dataset = ray.data.from_arrow([table[:50], table[50:50], table[50:]])
    stage = piecemill.tokenize_dataset(dataset, load("t5"), column="body", workers=2, **options)
    batches = stage.iter_batches(batch_format="pyarrow")
    assert pa.concat_tables(batches).sort_by("n").to_pydict() == {
        "n": list(range(len(texts))),
        "input_ids": load("t5").encode_batch(texts, **options).tolist(),
    }
    with pytest.raises(TypeError, match="unknown option"):
        piecemill.tokenize_dataset(dataset, load("t5"), padding=True)


def test_the_docstrings_example(ray):
    # doctest would compare all of standard output, where Ray may print a notice at any time.
    [docstring] = [found for found in doctest.DocTestFinder().find(distributed) if found.examples]
    *setup, last = docstring.examples
    names = {}
    exec("".join(example.source for example in setup), names)
    assert repr(eval(last.source, names)) == last.want.strip()


def test_the_first_fault_is_named_and_nothing_is_left(ray, tmp_path):
    (first := tmp_path / "a.jsonl").write_text('{"text": "a"}\n' * 5000 + "{}\n")
    (second := tmp_path / "b.jsonl").write_text("{\n")
    with pytest.raises(ValueError, match=r"a\.jsonl, line 5001: there is no field"):
        piecemill.write_corpus(load("gpt2"), [first, second], tmp_path / "out", ray=True)
    assert sorted(os.listdir(tmp_path)) == ["a.jsonl", "b.jsonl"]
    done = piecemill.write_corpus(
        load("gpt2"), [first, second], tmp_path / "out", ray=True, skip_bad=True
    )
    assert (done.documents, done.skipped) == (5000, 2)
    assert "a.jsonl, line 5001" in done.first_skipped
