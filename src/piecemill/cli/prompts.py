"""The `prompts` command."""

from __future__ import annotations

import json
import math
import random
from collections.abc import Iterator
from typing import Annotated, Any

import click
import msgspec

from piecemill.base import limits
from piecemill.cli import chats, inputs, paths

_FILE = paths.Input(dir_okay=False, allow_dash=True)
_TOKENS = click.IntRange(1, limits.TEXT_CHARACTERS)


class _Request(msgspec.Struct):
    """A line of a trace. The last four fields are copied to the output and not used here."""

    input_length: Annotated[int, msgspec.Meta(ge=1, le=limits.TEXT_CHARACTERS)]
    hash_ids: list[int] | None = None
    timestamp: int | float | None = None
    output_length: int | None = None
    session_id: str | int | None = None
    delay: int | float | None = None


_PASSED_ON = _Request.__struct_fields__[2:]


@click.command()
@inputs.model_option
@click.option("-n", "--count", type=click.IntRange(min=1), help="How many prompts.  [default: 1]")
@click.option("--length", "--mean", type=_TOKENS, help="Tokens in a prompt, or their mean.")
@click.option(
    "--stddev",
    "--deviation",
    type=click.FloatRange(0, limits.TEXT_CHARACTERS),
    help="The standard deviation of normally distributed lengths.",
)
@click.option("--trace", type=_FILE, help="JSON Lines with input_length and perhaps hash_ids.")
@click.option(
    "--block-size", type=_TOKENS, default=512, show_default=True, help="Tokens per hash id."
)
@click.option("--corpus", type=_FILE, help="Plain text to cut prompts from.")
@inputs.encoding_option
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option("--field", default="text", show_default=True, help="The prompt's key in the output.")
@click.option("--chat", is_flag=True, help="Include the chat template's tokens in each length.")
@chats.template_option
def prompts(
    model: str,
    count: int | None,
    length: int | None,
    stddev: float | None,
    trace: str | None,
    block_size: int,
    corpus: str | None,
    seed: int,
    field: str,
    chat: bool,
    chat_template: str | None,
) -> None:
    """Write prompts of an exact number of tokens, for load tests.

    Give either --length or --trace. Each line of JSON has the prompt and n_tokens, and a trace's
    timestamp, output_length, session_id and delay.

    \b
    Examples:
      piecemill prompts -m openai-community/gpt2 --count 100 --length 550 --stddev 50
      piecemill prompts -m openai-community/gpt2 --trace trace.jsonl
    """
    from piecemill.budgets.prompts import PromptGenerator

    if (length is None) == (trace is None):
        raise click.UsageError("give either --length or --trace")
    if trace is not None and (count, stddev) != (None, None):
        raise click.UsageError("a trace sets the count and lengths; leave out --count and --stddev")
    if math.isnan(stddev or 0):
        raise click.UsageError("--stddev must be a number")
    if field in ("n_tokens", *_PASSED_ON):
        raise click.UsageError(f"--field cannot be {field}, which the output has already")
    chat_options = chats.settings(chat, chat_template)
    requests = [] if trace is None else _read_trace(trace, block_size)
    text = None if corpus is None else inputs.read_file(corpus)
    generator = PromptGenerator(inputs.load_model(model), text, seed, chat=chat_options or chat)
    if length is not None:
        for n_tokens in _lengths(count or 1, length, stddev or 0, seed):
            _write({field: generator.prompt(n_tokens), "n_tokens": n_tokens})
    for request in requests:
        if request.hash_ids:
            prompt = generator.from_blocks(request.hash_ids, request.input_length, block_size)
        else:
            prompt = generator.prompt(request.input_length)
        passed_on = {name: getattr(request, name) for name in _PASSED_ON}
        _write({field: prompt, "n_tokens": request.input_length, **passed_on})


def _lengths(count: int, mean: int, deviation: float, seed: int) -> Iterator[int]:
    rng = random.Random(f"lengths {seed}")
    return (max(1, round(rng.gauss(mean, deviation))) for _ in range(count))


def _read_trace(name: str, block_size: int) -> list[_Request]:
    """Read the whole trace, so that a bad line is found before any prompt is written."""
    from piecemill.budgets.prompts import check_block_count

    requests, where = [], inputs.describe(name)
    for number, line in enumerate(inputs.read_file(name).split("\n"), 1):
        if not line.strip():
            continue
        try:
            request = msgspec.json.decode(line, type=_Request, strict=False)
            if request.hash_ids:
                check_block_count(len(request.hash_ids), request.input_length, block_size)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise ValueError(f"{where}, line {number}: {error}") from None
        requests.append(request)
    if not requests:
        raise ValueError(f"{where}: the trace is empty")
    return requests


def _write(row: dict[str, Any]) -> None:
    inputs.write(json.dumps({key: value for key, value in row.items() if value is not None}) + "\n")
