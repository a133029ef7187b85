"""One tokenizer stays correct across threads, forks, signals and pickling."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest
from samples import many_cpus
from support import OWN_TEXTS, load, model_path, oracle, prose

import piecemill
from piecemill.base.core import core

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and forks")


def run(program, env=os.environ):
    """Run a program that has `tok` and `texts`. It must succeed and print nothing to stderr."""
    opening = f"""
import os, signal, sys, threading, time, warnings
from pydoc_data.topics import topics
import piecemill
PATH = {str(model_path("minilm"))!r}
tok = piecemill.load(PATH)
prose = " ".join(topics.values())
texts = [prose[start : start + 300] for start in range(0, 150_000, 300)]
def thread_count(): return len(os.listdir("/proc/self/task"))
def in_child(check):
    pid = os.fork()
    if pid == 0:
        signal.alarm(100)
        os._exit(0 if check() else 1)
    assert os.waitpid(pid, 0)[1] == 0
"""
    # NumPy's own threads would be counted, and would trigger Python's warning about fork.
    env = env | {"OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-W", "always", "-c", opening + program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@pytest.mark.parametrize("name", ["t5", "minilm", "roberta"])
def test_eight_threads_with_different_limits(name):
    tok = piecemill.load(model_path(name))
    texts = OWN_TEXTS + [prose()[start : start + 400] for start in range(0, 40_000, 400)]
    whole = [row.ids for row in oracle(name).encode_batch(texts)]
    bos = int(name != "t5")

    def work(number):
        room, side = 5 + 11 * number, ("right", "left")[number % 2]
        cut = slice(room) if side == "right" else slice(-room, None)
        expected = [ids[:bos] + ids[bos:-1][cut] + ids[-1:] for ids in whole]
        options = {"max_length": room + bos + 1, "truncation_side": side, "parse_special": True}
        for turn in range(40):
            assert tok.encode_batch(texts, **options).tolist() == expected
            assert tok.encode(texts[turn], **options) == expected[turn]
            padded = tok(texts, **options)
            kept = padded["input_ids"][padded["attention_mask"] == 1]
            assert kept.tolist() == [id for ids in expected for id in ids]
            assert tok.decode(whole[20 + turn]) == oracle(name).decode(whole[20 + turn])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@on_linux
def test_only_as_many_threads_start_as_the_work_repays():
    program = """
tok, alone = piecemill.load(PATH, threads=64), thread_count()
for rows in (texts[:32], texts[:128], texts * 3):
    for _ in range(20):
        tok(rows)
        time.sleep(0.002)
    print(thread_count() - alone)
"""
    small, medium, large = map(int, run(program, many_cpus.environment()))
    assert (small, medium) == (0, 0)
    assert 1 <= large <= 12


@on_linux
def test_callers_share_many_threads():
    program = """
from concurrent.futures import ThreadPoolExecutor
one, many = (piecemill.load(PATH, threads=threads) for threads in (1, 64))
mixed = [*texts[:200], prose, "", *texts[200:], prose[:70_000], prose[:150_000]]
calls = [
    lambda tok: tok.encode_batch(mixed),
    lambda tok: tok.encode_batch(mixed[::-1], mixed),
    lambda tok: tok.encode_batch(prose[:90_000], mixed[195:205]),
    lambda tok: tok.encode_batch(prose[:900], mixed * 2, max_length=128),
    lambda tok: tok.encode_batch(mixed * 2, mixed[::-1] * 2, max_length=64, eos=True),
    lambda tok: tok(texts * 4, return_offsets=True)["offset_mapping"].tobytes(),
    lambda tok: tok.encode(prose * 2),
]
def work(call):
    expected = call(one)
    return all(call(many) == expected for _ in range(4))
alone = thread_count()
with ThreadPoolExecutor(len(calls)) as pool:
    assert all(pool.map(work, calls))
assert 2 < thread_count() - alone < 64 + len(calls)
in_child(lambda: work(calls[0]))
"""
    run('warnings.filterwarnings("ignore", ".*multi-threaded")' + program, many_cpus.environment())


@on_linux
def test_fork_after_a_parallel_batch():
    run("""
expected = tok.encode_batch(texts).tolist()
threads = thread_count()
def same(): return tok.encode_batch(texts).tolist() == expected and thread_count() == threads
for _ in range(5):
    # Python 3.12 and later would warn here if a helper were left.
    in_child(lambda: same() and in_child(same) is None)
    assert same()
""")


_FORK_DURING = """
# Python warns of the program's own threads, whatever they do.
warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
expected, wrong, stop = encode(), [], threading.Event()
def work():
    while not stop.is_set():
        wrong.append(encode() != expected)
        busy()
workers = [threading.Thread(target=work, daemon=True) for _ in range(2)]
for worker in workers: worker.start()
for _ in range(10):
    time.sleep(0.002)
    in_child(lambda: encode() == expected)
stop.set()
for worker in workers: worker.join()
assert wrong and not any(wrong)
"""


@on_linux
def test_fork_during_parallel_batches():
    calls = """
def encode(): return tok.encode_batch(texts).ids.tobytes()
def busy(): tok.count_batch(texts * 20)
"""
    run(calls + _FORK_DURING)


@on_linux
@pytest.mark.skipif(not find_spec("transformers"), reason="needs transformers")
def test_fork_while_an_accelerated_tokenizer_runs_the_original_code():
    calls = """
os.environ |= {"TRANSFORMERS_NO_ADVISORY_WARNINGS": "1", "TRANSFORMERS_VERBOSITY": "error"}
sys.modules["torch"] = None
from transformers import BertTokenizer
hf = piecemill.accelerate(BertTokenizer.from_pretrained(os.path.dirname(PATH)))
mixed = [*texts[:20], ("a pair", "among texts")]
def encode(): return hf(texts[:50]).data, hf(mixed, max_length=9, truncation=True).data
def busy(): hf(mixed)
"""
    run(calls + _FORK_DURING)


@on_linux
def test_a_child_forked_among_busy_callers_still_uses_its_cpus():
    run("""
warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
cpus = set(sorted(os.sched_getaffinity(0))[:2])
os.sched_setaffinity(0, cpus)
tok, many = piecemill.load(PATH, threads=2), [prose] * 100
def work():
    while True: tok.count_batch(many)
for _ in range(2): threading.Thread(target=work, daemon=True).start()
time.sleep(0.02)
in_child(lambda: len(tok.count_batch(texts)) and thread_count() == len(cpus))
""")


@on_linux
def test_threads_follow_affinity_and_sleep_when_idle():
    run("""
cpus = sorted(os.sched_getaffinity(0))
tok, alone = piecemill.load(PATH, threads=8), thread_count()
for allowed in (cpus[:1], cpus[:2]):
    os.sched_setaffinity(0, allowed)
    tok.encode_batch(texts)
    assert thread_count() == alone + len(allowed) - 1
time.sleep(0.05)
before = time.process_time()
time.sleep(0.3)
assert time.process_time() - before < 0.01
""")


@on_linux
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("call", ["tok.count_batch(many)", "tok(many, **left)"])
def test_ctrl_c_stops_a_long_batch(call, threads):
    # The batch is 20 GB. The timer counts CPU time, so a slow machine changes nothing.
    run(f"""
tok, many = piecemill.load(PATH, threads={threads}), [prose[:400_000]] * 50_000
expected = tok.encode_batch(texts).tolist()
# Offsets make a cut on the left read the whole text.
left = dict(max_length=8, truncation_side="left", return_offsets=True)
signal.signal(signal.SIGPROF, signal.default_int_handler)
before = time.process_time()
signal.setitimer(signal.ITIMER_PROF, 0.05)
try:
    {call}
    sys.exit("it ran to the end")
except KeyboardInterrupt:
    assert time.process_time() - before < 2
assert tok.encode_batch(texts).tolist() == expected
""")


def test_exit_while_daemon_threads_encode():
    for _ in range(3):
        run("""
def work(batch):
    while True: tok(batch)
for batch in (texts, texts[:40], texts * 100):
    threading.Thread(target=work, args=[batch], daemon=True).start()
del batch
time.sleep(0.05)
""")


_CALLS_THAT_RUN_PYTHON = {
    "importing NumPy": "sys.meta_path.insert(0, Stall()); tok.encode_batch(texts)",
    "making a result": "piecemill.Ragged.__init__ = stall; tok.encode_batch(texts)",
    "reading an id": "tok.decode([101, Stall()])",
}


@pytest.mark.parametrize("call", _CALLS_THAT_RUN_PYTHON.values(), ids=_CALLS_THAT_RUN_PYTHON)
def test_exit_while_the_core_waits_for_python_code_in_a_daemon_thread(call):
    run(f"""
stalled = threading.Event()
def stall(*_):
    stalled.set()
    while True: time.sleep(0.001)
class Stall:
    find_spec = __index__ = stall
class SlowExit:
    def __del__(self, sleep=time.sleep): sleep(0.1)
def work():
    {call}
threading.Thread(target=work, daemon=True).start()
assert stalled.wait(60)
sys.last_value = SlowExit()
""")


@on_linux
def test_fork_while_the_first_batch_imports_numpy():
    run("""
warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
first = threading.Thread(target=tok.encode_batch, args=[texts])
assert "numpy" not in sys.modules
first.start()
while "numpy" not in sys.modules: time.sleep(0.001)
in_child(lambda: tok.encode_batch(texts).tolist() == [*map(tok.encode, texts)])
first.join()
""")


@pytest.mark.parametrize(
    ("cgroup", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "800000 100000"}, 3),
        ("0::/hidden/by/the/container", {"cpu.max": "400000 100000"}, 4),
        ("5:memory:/\n4:cpu,cpuacct:/a", {"cpu,cpuacct/cpu.cfs_quota_us": "500000"}, 5),
        ("4:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "-1"}, 64),
        ("", {}, 64),
    ],
)
def test_threads_follow_a_container_quota(tmp_path, cgroup, files, expected):
    files = {"cgroup": cgroup, "cpu,cpuacct/cpu.cfs_period_us": "100000", **files}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    assert core.threads_within_quota(64, str(tmp_path), str(tmp_path)) == expected


@pytest.mark.parametrize("name", ["t5", "minilm", "roberta"])
def test_a_pickle_is_the_same_bytes_whatever_was_encoded(name):
    tok = piecemill.load(model_path(name))
    fresh = pickle.dumps(tok)
    rows = tok.encode_batch([*OWN_TEXTS, prose()]).tolist()
    texts = tok.decode_batch(rows)
    assert len(tok.vocab) == tok.vocab_size
    assert pickle.dumps(tok) == fresh
    twin = pickle.loads(fresh)
    assert pickle.dumps(twin) == fresh
    assert twin.encode_batch([*OWN_TEXTS, prose()]).tolist() == rows
    assert twin.decode_batch(rows) == texts
    assert (twin.pad_id, twin.model_max_length) == (tok.pad_id, tok.model_max_length)


def test_a_pickle_is_the_same_bytes_in_another_process():
    printed = run("import pickle; print(pickle.dumps(tok).hex())")
    assert printed == [pickle.dumps(piecemill.load(model_path("minilm"))).hex()]


def test_a_pickle_from_a_newer_release_is_refused():
    restore, (kind, data, *rest) = load("minilm").__reduce__()
    with pytest.raises(piecemill.LoadError, match="newer piecemill"):
        restore(kind, b"\x7f" + data[1:], *rest)
