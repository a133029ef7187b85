"""Memory, address space and Ctrl-C, each in a process of its own."""

import subprocess
import sys

import pytest
from support import from_json, model_path

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PRELUDE = """
import ctypes, signal, sys, time
import piecemill

def megabytes(field):
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    return next(int(l.split()[1]) >> 10 for l in open("/proc/self/status") if l.startswith(field))

tok = piecemill.load(sys.argv[1], threads=2)
tok.count("warm")
"""


def run(path, code):
    command = [sys.executable, "-c", PRELUDE + code, path]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()


def split_by(folder, regex):
    model = {"type": "WordLevel", "vocab": {"?": 0, "a": 1}, "unk_token": "?"}
    split = {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated"}
    return from_json(folder, {"model": model, "pre_tokenizer": split})


def test_a_regex_maps_little_until_a_text_needs_more(tmp_path):
    tok = split_by(tmp_path, "(?:a(?=.)|bc)+")
    assert tok.encode("abc" * 300_000 + "!a") == [0, 0]
    code = """
before = megabytes("VmSize")
others = [piecemill.load(sys.argv[1]) for _ in range(4)]
[other.count("abc" * 100_000) for other in others]
print(megabytes("VmSize") - before)
"""
    assert int(*run(tmp_path / "tokenizer.json", code)) < 200


@pytest.mark.parametrize(
    "call",
    [
        r"tok.count('\u3316' * 450_000)",
        r"tok.count_batch(['\ufdfa' * 300_000] * 4)",
        r"tok.encode_with_offsets('\u3316' * 300_000)",
        r"tok.sample('\u3316' * 450_000)",
        r"tok.count('a' + '\u0301' * 3_000_000)",
    ],
)
def test_large_buffers_do_not_outlive_their_call(call):
    code = f"before = megabytes('VmRSS'); {call}; print(megabytes('VmRSS') - before)"
    assert int(*run(model_path("xlmr"), code)) < 45


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("xlmr", "tok.count('ab' * 15_000_000)"),
        ("xlmr", "tok.count_batch(['a', 'ab' * 15_000_000, 'ba' * 15_000_000])"),
        ("gpt2", "tok.count('ab' * 15_000_000)"),
        ("gpt2", "tok.encode_with_offsets('the tide ' * 8_000_000)"),
        ("gpt2", "tok.sample('ab' * 1_500_000)"),
    ],
)
def test_signals_are_handled_inside_one_long_text(name, call):
    # A handler that runs twice ran while the call was under way: pending signals do not add up.
    code = f"""
turns = []
def handler(*_):
    turns.append(tok.count("a handler may encode too " * 999))
    if len(turns) == 2:
        raise KeyboardInterrupt
    signal.setitimer(signal.ITIMER_REAL, 0.001)
signal.signal(signal.SIGALRM, handler)
text = eval({call[call.index("(") :]!r})
call = eval({call[: call.index("(")]!r})
signal.setitimer(signal.ITIMER_REAL, 0.005)
try:
    call(text)
    signal.setitimer(signal.ITIMER_REAL, 0)
except KeyboardInterrupt:
    print("stopped", tok.decode(tok.encode("usable")))
"""
    assert run(model_path(name), code) == ["stopped", "usable"]
