"""The classes and model types of the transformers that this process imports."""

import inspect
import re
from typing import Any

GENERIC = "PreTrainedTokenizer"
# Parts of other tokenizers, and the class that picks one.
_NOT_TOKENIZERS = {"Auto", "Basic", "Character", "Mecab", "Wordpiece"}
# These run the file, or hand the folder to mistral-common if that is installed.
_GENERIC_NAMES = ("TokenizersBackend", "PythonBackend", "MistralCommon", GENERIC)


def plain_name(name: str) -> str:
    """A class's name as the table has it."""
    return GENERIC if name.startswith(_GENERIC_NAMES) else name.removesuffix("Fast")


def class_names() -> set[str]:
    """Every tokenizer class that is registered or exported."""
    import transformers
    from transformers.models.auto.tokenization_auto import TOKENIZER_MAPPING_NAMES

    rows = (row if isinstance(row, tuple) else [row] for row in TOKENIZER_MAPPING_NAMES.values())
    names = {name for row in rows for name in row if name}
    for name in dir(transformers):
        match = re.fullmatch(r"(\w+)Tokenizer(Fast|Legacy)?", name)
        if match and match[1] not in _NOT_TOKENIZERS:
            names.add(name)
    return set(map(plain_name, names))


def model_types() -> set[str]:
    """Every model type that has a tokenizer class."""
    from transformers.models.auto.tokenization_auto import TOKENIZER_MAPPING_NAMES

    return set(TOKENIZER_MAPPING_NAMES)


def listing() -> tuple[str, set[str], set[str]]:
    """The version, its classes and its model types."""
    import transformers

    return transformers.__version__, class_names(), model_types()


def find_class(name: str) -> Any:
    """The class that `AutoTokenizer` takes for a stated name, or None."""
    from transformers.models.auto.tokenization_auto import tokenizer_class_from_name

    # Version 5 keeps a few classes named "Fast" for old programs, and never picks them.
    is_old = not hasattr(__import__("transformers"), "TokenizersBackend")
    names = [f"{name}Fast", name] if is_old or name == GENERIC else [name]
    for each in names:
        try:
            if found := tokenizer_class_from_name(each):
                return found
        except (ImportError, AttributeError):
            continue
    return None


def parameters(kind: Any) -> dict[str, Any]:
    """The default of each argument that a class or one of its bases takes."""
    found: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        rows = inspect.signature(base.__init__).parameters.values()
        found |= {row.name: row.default for row in rows if row.default is not row.empty}
    return found
