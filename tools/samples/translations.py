"""Django's messages, as its translators wrote them in about a hundred languages."""

import ast
import re

from samples.cache import wheel

DJANGO = "django==5.2.20"
CJK = ["ja", "ko", "zh_Hans", "zh_Hant"]
_CATALOGUE = re.compile(r".*/locale/(\w+)/LC_MESSAGES/\w+\.po")
_TRANSLATION = re.compile(r'^msgstr\S* ((?:".*"\n)+)', re.M)


def prose() -> dict[str, list[str]]:
    """The multilingual and CJK texts: one for each catalogue, with a message on each line."""
    texts: dict[str, list[str]] = {"multilingual": [], "cjk": []}
    with wheel(DJANGO) as archive:
        for member in sorted(archive.namelist()):
            if (found := _CATALOGUE.fullmatch(member)) and not found[1].startswith("en"):
                # The first entry is the catalogue's header.
                quoted = _TRANSLATION.findall(archive.read(member).decode())[1:]
                messages = filter(None, (ast.literal_eval(f"({lines})") for lines in quoted))
                texts["cjk" if found[1] in CJK else "multilingual"].append("\n".join(messages))
    return texts
