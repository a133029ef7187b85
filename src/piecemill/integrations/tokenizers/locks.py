"""The locks of `accelerate`: one for each `tokenizers.Tokenizer`, and one for bookkeeping.

transformers stores a call's options on the `tokenizers.Tokenizer` and then encodes, so calls that
run its code on the same object must take turns. A fork waits for every lock, so that no child
process inherits a call that is half done.
"""

from __future__ import annotations

import os
import threading
from weakref import WeakSet

# This lock is shared by the whole process. It must never be held while a tokenizer is used, or
# while waiting for another lock.
BOOKKEEPING = threading.RLock()
_ATTRIBUTE = "_piecemill_lock"
_LOCKS: WeakSet[threading.RLock] = WeakSet()
_held_for_fork: list[threading.RLock] = []


def lock_of(owner: object) -> threading.RLock:
    """The reentrant lock of a `tokenizers.Tokenizer` or other object, created on first use."""
    state: dict[str, threading.RLock] = vars(owner)
    if _ATTRIBUTE not in state:
        with BOOKKEEPING:
            _LOCKS.add(state.setdefault(_ATTRIBUTE, threading.RLock()))
    return state[_ATTRIBUTE]


def _acquire_all() -> None:
    """Acquire every lock before a fork.

    A tokenizer's code may call another tokenizer, so no fixed order is free of deadlocks. After a
    timeout, this releases the locks that it holds and starts again with a longer timeout.
    """
    held: list[threading.RLock] = []
    seconds = 0.05
    while True:
        BOOKKEEPING.acquire()
        if (lock := next((lock for lock in _LOCKS if lock not in held), None)) is None:
            _held_for_fork[:] = [*held, BOOKKEEPING]
            return
        BOOKKEEPING.release()
        if lock.acquire(timeout=seconds):
            held.append(lock)
            continue
        while held:
            held.pop().release()
        lock.acquire()
        held.append(lock)
        seconds *= 2


def _release_all() -> None:
    held, _held_for_fork[:] = _held_for_fork[:], []
    for lock in held:
        lock.release()


def _reset_all() -> None:
    while _held_for_fork:
        _held_for_fork.pop()._at_fork_reinit()  # type: ignore[attr-defined]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire_all, after_in_parent=_release_all, after_in_child=_reset_all
    )
