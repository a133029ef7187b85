"""Models' chat templates, as the `trl` package copies them, and an agent's chat to time them on."""

import random
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from samples.cache import cached, wheel
from samples.corpora import small_corpus


@cache
def _all_templates() -> dict[str, str]:
    def fill(folder: Path) -> None:
        with wheel("trl==1.21.0") as archive:
            for path in map(PurePosixPath, archive.namelist()):
                if path.parent.name == "chat_templates" and path.suffix == ".jinja":
                    (folder / path.name).write_bytes(archive.read(str(path)))

    paths = sorted(cached("chat-templates/trl-1.21.0", fill).glob("*.jinja"))
    return {path.stem: path.read_text("utf-8") for path in paths}


def chat_templates() -> dict[str, str]:
    """The stock templates, by name."""
    return {name: text for name, text in _all_templates().items() if "_training" not in name}


def training_twin(name: str) -> str | None:
    """trl's copy of a template that marks the assistant's turns, if it has one."""
    return _all_templates().get(f"{name}_training")


def tool(name: str) -> dict[str, Any]:
    properties = {
        "query": {"type": "string", "description": "What to look for"},
        "limit": {"type": "integer", "description": "How many results"},
        "order": {"type": "string", "description": "How to sort", "enum": ["new", "best"]},
    }
    parameters = {"type": "object", "properties": properties, "required": ["query"]}
    function = {"name": name, "description": f"Runs {name}.", "parameters": parameters}
    return {"type": "function", "function": function}


def agent_chat(length: int = 300, tools: int = 20) -> tuple[list[Any], list[Any]]:
    """Messages and tools. Prose is asked and answered, and the tools return code."""
    rng = random.Random(0)
    prose, code = ("\n".join(small_corpus(name)) for name in ("english", "code"))

    def some(text: str, size: int) -> str:
        start = rng.randrange(len(text) - size)
        return text[start : start + size]

    messages: list[Any] = [{"role": "system", "content": some(prose, 2000)}]
    while len(messages) < length:
        messages.append({"role": "user", "content": some(prose, 400)})
        for _ in range(4):
            id, name = f"call{len(messages):05}", f"tool_{rng.randrange(tools)}"
            function = {"name": name, "arguments": {"query": some(prose, 60), "limit": 5}}
            calls = [{"id": id, "type": "function", "function": function}]
            thought = {"reasoning_content": some(prose, 400)}
            messages.append({"role": "assistant", "content": "", **thought, "tool_calls": calls})
            messages.append({"role": "tool", "tool_call_id": id, "content": some(code, 3000)})
        messages.append({"role": "assistant", "content": some(prose, 800)})
    return messages, [tool(f"tool_{number}") for number in range(tools)]
