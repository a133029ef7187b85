"""OpenAI's encodings, rebuilt byte for byte from models that hold them, for tiktoken's cache."""

import hashlib
from pathlib import Path

from samples.cache import SampleError, cached
from samples.files import gpt2_ranks, rank_file
from samples.models import original_file

_ADDRESS = "https://openaipublic.blob.core.windows.net/encodings/{}.tiktoken"
# With any other hash, tiktoken would drop the file and download it.
_HASHES = {
    "r50k_base": "306cd27f03c1a714",
    "p50k_base": "94b5ca7dff4d0076",
    "cl100k_base": "223921b76ee99bde",
}


def _rank_files() -> dict[str, bytes]:
    gpt2, indents = gpt2_ranks(), {b" " * size: 50255 + size for size in range(2, 26)}
    # Llama 3's vocabulary starts with all of cl100k.
    llama3 = original_file("llama3").read_bytes().splitlines(keepends=True)
    return {
        "r50k_base": rank_file(gpt2),
        "p50k_base": rank_file(gpt2 | indents),
        "cl100k_base": b"".join(llama3[:100_256]),
    }


def cache_key(name: str) -> str:
    """The name of an encoding's file in tiktoken's cache."""
    return hashlib.sha1(_ADDRESS.format(name).encode()).hexdigest()


def tiktoken_cache() -> Path:
    """A folder for TIKTOKEN_CACHE_DIR, with r50k_base, p50k_base and cl100k_base."""

    def fill(folder: Path) -> None:
        for name, content in _rank_files().items():
            if not hashlib.sha256(content).hexdigest().startswith(_HASHES[name]):
                raise SampleError(f"the rebuilt {name} is not OpenAI's file")
            (folder / cache_key(name)).write_bytes(content)

    return cached("tiktoken/" + "-".join(_HASHES), fill)
