"""Streams that take several ids a step, and that end at a stop string."""

import random
import types

import numpy as np
import pytest
from support import from_json, load, splices

from piecemill.calls.stops import StopMatcher


def certain(text, stops, is_last=False):
    """By brute force, the text that a stream may return so far, and the stop string it reached."""
    start, stop = min(((text.find(s), s) for s in stops if s in text), default=(len(text), None))
    for at in range(0 if is_last else start):
        if any(s.startswith(text[at:]) for s in stops):
            return text[:at], None
    return text[:start], stop


def in_steps(rng, items):
    at = 0
    while at < len(items):
        size = rng.choice((0, 1, 1, 2, 3, 7))
        yield items[at : at + size]
        at += size


def test_only_what_could_become_a_stop_string_is_held():
    rng, endings = random.Random(0), set()
    for _ in range(6000):
        letters = rng.choice(("ab", "abc", "a\n😀."))
        stops = tuple(
            "".join(rng.choices(letters, k=rng.randint(1, 6))) for _ in range(rng.randint(1, 4))
        )
        matcher, text, said = StopMatcher(stops), "", ""
        for more in in_steps(rng, "".join(rng.choices(letters + "x", k=rng.randrange(25)))):
            text, said = text + more, said + matcher.cut(more)
            assert (said, matcher.stopped) == certain(text, stops), (text, stops)
        before = matcher.stopped
        assert (said + matcher.cut("", True), matcher.stopped) == certain(text, stops, True)
        endings.add((before is None, matcher.stopped is None))
    assert len(endings) == 3


@pytest.mark.parametrize("name", ["gpt2", "mistral", "t5", "minilm"])
def test_a_stream_with_stop_strings_is_the_plain_one_cut(name):
    tok, rng, stopped = load(name), random.Random(0), 0
    for source in splices(200):
        ids, skip = tok.encode(source, parse_special=True), rng.random() < 0.5
        whole, cut = tok.decode(ids) + "tide", rng.randrange(len(ids) // 2 + 1)
        starts = rng.choices(range(len(whole)), k=rng.randint(1, 3))
        stops = [whole[at : at + rng.randint(1, 9)] + rng.choice(("", "", "~")) for at in starts]
        plain = tok.decode_stream(ids[:cut], skip_special_tokens=skip)
        stream = tok.decode_stream(ids[:cut], stop=stops, skip_special_tokens=skip)
        text = said = ""
        for some in in_steps(rng, ids[cut:]):
            text, said = text + "".join(map(plain.step, some)), said + stream.step(some)
            assert (said, stream.stopped) == certain(text, stops)
        expected = certain(text + plain.flush(), stops, is_last=True)
        assert (said + stream.flush(), stream.stopped) == expected
        stopped += stream.stopped is not None
    assert 50 < stopped < 190


@pytest.mark.parametrize("stop", [" tide", [" tide"], (" tide", "ebb"), {" tide"}])
def test_ways_to_give_stop_strings(stop, backend):
    tok = load("gpt2", backend)
    prompt, ids = tok.encode("low tide,"), tok.encode(" high tide, low tide")
    # A call without stop strings comes first, because the core remembers a call's options.
    for plain in tok.decode_stream(prompt), tok.decode_stream(prompt, ()):
        assert (plain.step(ids), plain.stopped) == (" high tide, low tide", None)
    for stream in tok.decode_stream(prompt, stop), tok.decode_stream(prompt, stop=stop):
        assert (stream.step(ids), stream.stopped) == (" high", " tide")
        assert (stream.step(ids[0]), stream.flush(), stream.stopped) == ("", "", " tide")


def test_a_decoder_that_returns_nothing_until_the_end(tmp_path, backend):
    steps = [{"type": "Fuse"}, {"type": "Replace", "pattern": {"String": "ab"}, "content": "!"}]
    model = {"type": "WordLevel", "vocab": {"a": 0, "b": 1}, "unk_token": "a"}
    document = {"model": model, "decoder": {"type": "Sequence", "decoders": steps}}
    stream = from_json(tmp_path, document, backend=backend).decode_stream(stop="!")
    assert (stream.step([1, 0, 1, 1]), stream.flush(), stream.stopped) == ("", "b", "!")


def test_a_long_stop_string_that_nearly_matches_all_along():
    matcher = StopMatcher(("a" * 20_000 + "b",))
    assert sum(len(matcher.cut("aaaa")) for _ in range(10_000)) == 20_000
    assert (matcher.cut("b"), len(matcher.stopped)) == ("", 20_001)


@pytest.mark.parametrize("stop", [None, "never"])
@pytest.mark.parametrize("kind", [list, tuple, iter, np.array, np.uint16])
def test_several_ids_in_any_container(kind, stop, backend):
    tok = load("gpt2", backend)
    ids, stream = tok.encode("go 🙂🙂 on"), tok.decode_stream(stop=stop)
    said = [stream.step(kind(some)) for some in (ids[:3], [], ids[3:4], ids[4:-1])]
    assert [*said, stream.step(np.array(ids[-1]))[:2]] == ["go 🙂", "", "🙂", "", " o"]


@pytest.mark.parametrize("stop", [None, "never"])
def test_a_step_that_fails_takes_none_of_its_ids(stop, backend):
    tok = load("gpt2", backend)
    (first, last), stream = tok.encode("🙂"), tok.decode_stream(stop=stop)
    for ids, error, message in [
        ([first, 10**6], ValueError, "the id 1000000 is not"),
        ([first, 1.0], TypeError, "position 1 must be an int, not float"),
        ([[first]], TypeError, "position 0 must be an int, not list"),
        (np.array([[first]]), ValueError, "one dimension"),
        ("go", TypeError, "not str"),
        (None, TypeError, "not NoneType"),
    ]:
        with pytest.raises(error, match=message):
            stream.step(ids)
    assert stream.step([first, last]) == "🙂"
    assert tok.decode_stream(stop=stop, unknown_ids="skip").step([first, -100, last]) == "🙂"


@pytest.mark.parametrize(
    ("stop", "error", "message"),
    [
        ("", ValueError, "must not be empty"),
        (["a", ""], ValueError, "must not be empty"),
        ([2], TypeError, "must be a str, not int"),
        (b"a", TypeError, "not bytes"),
        (False, TypeError, "not bool"),
    ],
)
def test_bad_stop_strings(stop, error, message):
    with pytest.raises(error, match=message):
        load("gpt2").decode_stream((), stop)


def test_a_step_without_stop_strings_still_runs_in_the_core():
    stream = load("gpt2").decode_stream(stop=())
    assert isinstance(stream.step, types.BuiltinMethodType)
    assert type(stream._state).__module__ == "piecemill._core"
