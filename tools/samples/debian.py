"""Prose from Debian's kernel documentation, its handbook and LibreOffice's help.

The packages are downloaded and unpacked, never installed, so this needs no root.
"""

import gzip
import html
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from samples.cache import MissingProgram, SampleError, run

HANDBOOK_CJK = ["ja-JP", "zh-CN", "zh-TW"]
OFFICE_CJK = ["ja", "zh-CN"]
OFFICE_OTHERS = ["de", "fr", "es", "ru", "el", "tr", "vi", "ko", "hi"]
KANA_OR_HAN = re.compile("[\u3040-\u30ff\u4e00-\u9fff]")


def has_apt() -> bool:
    return all(map(shutil.which, ("apt-get", "apt-cache", "dpkg-deb")))


def prose() -> dict[str, list[str]]:
    """The English, multilingual and CJK texts."""
    if not has_apt():
        raise MissingProgram(
            "the english, multilingual and cjk corpora are made from Debian's packages, "
            "and this system has no apt"
        )
    print("Making corpora from Debian's packages, once", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        _unpack(Path(scratch))
        return _extract(Path(scratch, "usr/share"))


def files(folder: Path, pattern: str) -> list[Path]:
    return sorted(p for p in folder.rglob(pattern) if p.is_file() and not p.is_symlink())


def read(path: Path) -> str:
    content = path.read_bytes()
    return (gzip.decompress(content) if path.suffix == ".gz" else content).decode("utf-8", "ignore")


def _unpack(folder: Path) -> None:
    # Each release has its own kernels. The published figures are from Debian 12, which has 6.1.
    offered = run("apt-cache", "pkgnames", "linux-doc").split()
    numbered = [name for name in offered if re.fullmatch(r"linux-doc-[\d.]+", name)]
    kernel = min(numbered, default="linux-doc")
    office = [f"libreoffice-help-{language.lower()}" for language in OFFICE_CJK + OFFICE_OTHERS]
    try:
        run("apt-get", "download", kernel, "debian-handbook", *office, cwd=folder)
    except SampleError as error:
        raise SampleError(f"{error}\napt's lists may be stale: run `apt-get update`") from None
    for package in folder.glob("*.deb"):
        run("dpkg-deb", "--extract", package, folder)


def _extract(share: Path) -> dict[str, list[str]]:
    handbook, office = share / "doc/debian-handbook/html", share / "libreoffice/help"
    kernel = [path for top in share.glob("doc/linux-doc*") for path in files(top, "*.rst.gz")]
    others = [p for p in sorted(handbook.iterdir()) if p.name not in (*HANDBOOK_CJK, "en-US")]
    others += [office / language for language in OFFICE_OTHERS]
    eastern = [handbook / name for name in HANDBOOK_CJK] + [office / name for name in OFFICE_CJK]

    # A translation repeats what is not yet translated, so a paragraph counts only the first time.
    seen: set[str] = set()
    english, multilingual, cjk = (
        list(_new_text(folders, seen)) for folders in ([handbook / "en-US"], others, eastern)
    )
    for path in kernel:
        (cjk if "translations" in path.parts else english).append(read(path))
    return {"english": english, "multilingual": multilingual, "cjk": list(map(_mostly_cjk, cjk))}


def _new_text(folders: list[Path], seen: set[str]) -> Iterator[str]:
    """Yield each page's paragraphs that are not yet in `seen`, and add them to it."""
    for path in (path for folder in folders for path in files(folder, "*.html")):
        if new := [text for text in dict.fromkeys(_paragraphs(read(path))) if text not in seen]:
            seen.update(new)
            yield "\n".join(new)


def _paragraphs(page: str) -> Iterator[str]:
    body = re.sub(r"(?s)<(script|style|head|aside|header|footer).*?</\1>", "", page)
    for block in re.split(r"</(?:p|div|h\d|li|td)>", body):
        text = " ".join(html.unescape(re.sub(r"<[^>]+>", "", block)).split())
        if len(text) > 12:
            yield text


def _mostly_cjk(text: str) -> str:
    lines = text.split("\n")
    return "\n".join(line for line in lines if len(KANA_OR_HAN.findall(line)) * 3 > len(line))
