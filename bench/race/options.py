"""Race piecemill against its peers on text that none of them has seen.

    python bench/race -m xlmr llama3 -c english cjk -w query embed --runs 3
    python bench/race -m my/model-folder -c notes.txt rows.jsonl --chart speed.svg
    python bench/race --published --runs 3 --finalists 2 --save race.jsonl
    python bench/race --from race.jsonl --update-docs
    python bench/race --against ../before/src --runs 3 --floor 0.9

Peers, models and corpora are fetched on first use, into ~/.cache/piecemill.

Every figure comes from a fresh process: load, warm up on the first fifth of the corpus, then time
the rest, each text once. The libraries take turns, and the best of --runs counts. A cell is a
model, a corpus and a workload. It races tokenizers 0.23 and the leaders, which are the peers known
to be fastest there (leaders.json). For a model with no known leaders, every peer races.

Ids are compared with those of tokenizers 0.23 on a sample. A peer gets a ~ if they differ for over
5% of it, but its speed still counts. A cell is void if any of piecemill's ids differ, or if a
leader fails to run. The exit status is 1 for a void cell or too small a lead, and 2 for an error.
"""

import argparse
from pathlib import Path

from cells import FAMILIES, PUBLISHED, WORKLOADS, Cell, grid
from errors import RaceError
from peers import PEERS
from samples import CORPORA

DEFAULT_MODELS = ["xlmr", "gpt2", "minilm"]


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, not {text}")
    return int(text)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python bench/race", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument_group("cells").add_argument
    models = f"{' '.join(FAMILIES)}, a Hub id, a folder or a tokenizer.json"
    add("-m", "--models", nargs="+", help=f"{models}\n(default: {' '.join(DEFAULT_MODELS)})")
    corpora = f"{' '.join(CORPORA)}, or a text or .jsonl file, also as .gz or .xz"
    add("-c", "--corpora", nargs="+", help=f"{corpora}\n(default: english)")
    add("-w", "--workloads", nargs="+", choices=WORKLOADS, metavar="W", help=" ".join(WORKLOADS))
    add("--field", default="text", help="the key of the text in JSON Lines (default: text)")
    add("--published", action="store_true", help="the cells of the docs; -m, -c and -w pick a part")

    entrants = parser.add_argument_group("entrants")
    entrants.add_argument("--runs", type=count, default=1, metavar="N", help="keep the best of N")
    finalists = (
        "quicker: after a cell's first round rerun at most its N fastest peers,\n"
        "and where the leaders are known time tokenizers 0.23 only for offsets\nand the chart"
    )
    entrants.add_argument("--finalists", type=count, metavar="N", help=finalists)
    add = entrants.add_mutually_exclusive_group().add_argument
    add("--only", nargs="+", choices=PEERS, dest="peers", metavar="PEER", help=" ".join(PEERS))
    add("--all", action="store_const", const=list(PEERS), dest="peers", help="race every peer")
    against = "race no peers, but the piecemill in this folder, with its compiled core"
    add("--against", type=Path, metavar="SRC", help=against)

    add = parser.add_argument_group("results").add_argument
    add(
        "--save", type=Path, metavar="FILE", help="add each cell to this file, and report on it all"
    )
    add("--resume", action="store_true", help="skip the valid cells that --save already holds")
    saved = "race nothing, and report on saved results"
    add("--from", nargs="+", type=Path, dest="saved", metavar="FILE", help=saved)
    add("--table", type=Path, metavar="FILE", help="write the tables as Markdown")
    add("--chart", type=Path, metavar="FILE", help="draw the chart as .svg or .png")
    add("--update-docs", action="store_true", help="rewrite the docs' marked regions and chart")
    add("--need", type=float, default=0, metavar="LEAD", help="the least geometric mean lead")
    add("--floor", type=float, default=0, metavar="LEAD", help="the least lead of any cell")

    options = parser.parse_args()
    if options.resume and not options.save:
        parser.error("--resume needs --save")
    if options.saved and (options.save or options.peers or options.against or options.finalists):
        parser.error("--from races nothing, so takes no --save, --finalists or choice of entrants")
    if options.against and options.update_docs:
        parser.error("--update-docs needs a race against peers, not --against")
    if options.against and not (options.against / "piecemill" / "__init__.py").is_file():
        parser.error(
            f"--against needs a folder that holds the package piecemill: {options.against}"
        )
    return options


def is_chosen(cell: Cell, options: argparse.Namespace) -> bool:
    choices = (options.models, options.corpora, options.workloads)
    matches = (not names or name in names for name, names in zip(cell, choices, strict=True))
    return all(matches) and (cell in PUBLISHED or not options.published)


def chosen_cells(options: argparse.Namespace) -> list[Cell]:
    models, corpora, workloads = (
        options.models or [],
        options.corpora or [],
        options.workloads or [],
    )
    if not options.published:
        return grid(models or DEFAULT_MODELS, corpora or ["english"], workloads or list(WORKLOADS))
    cells = [cell for cell in PUBLISHED if is_chosen(cell, options)]
    for name in (*models, *corpora, *workloads):
        if not any(name in cell for cell in cells):
            raise RaceError(f"no published cell has {name} with the rest of -m, -c and -w")
    return cells
