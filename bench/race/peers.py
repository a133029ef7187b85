"""The other libraries: their versions, where they are installed, and which race in a cell."""

import json
from functools import cache
from pathlib import Path

import samples.cache
from cells import WORKLOADS, Cell

OURS = "piecemill"
OTHER_BUILD = "baseline"  # The piecemill of --against.
ORACLE = "hf023"  # The peer whose ids all others are compared with.
PEERS = {
    "hf023": "tokenizers==0.23.3",
    "hf1": "tokenizers==1.0.1",
    "gigatoken": "gigatoken==0.10.0",
    "nanotoken": "nanotoken==0.1.0",
    "tokie": "tokie==0.1.4",
    "fastokens": "fastokens==0.3.5",
    "snaptokens": "snaptokens==0.2.6",
    "splintr": "splintr-rs==0.22.0",
    "iree": "iree-tokenizer==0.3.0",
    "model2vec": "model2vec-rs==0.6.1",
    "sentencepiece": "sentencepiece==0.2.3",
    "tiktoken": "tiktoken==0.14.0",
}
_TITLES = {"hf023": "tokenizers 0.23", "hf1": "tokenizers 1.0", "iree": "IREE"}
# By model and workload, the peers that came first or close on some corpus when all were raced.
_LEADERS = json.loads(Path(__file__).with_name("leaders.json").read_bytes())


def peer_title(name: str) -> str:
    return _TITLES.get(name, name)


def leaders(cell: Cell) -> list[str]:
    """The peers known to be fastest in this cell. The list is empty for a user's own model."""
    same_call = _LEADERS.get(f"{cell.model} {WORKLOADS[cell.workload].call}", [])
    return _LEADERS.get(f"{cell.model} {cell.workload}", same_call)


@cache
def installed(peer: str) -> Path:
    """Install the peer in its own folder, so that versions can coexist and fail separately."""
    return samples.cache.installed(PEERS[peer])
