"""The command: get the inputs, race the cells, and write what was asked for."""

import os
import sys
from argparse import Namespace
from pathlib import Path

import chart
import pages
import tables
from errors import RaceError
from inputs import corpus_file, model_file
from options import chosen_cells, is_chosen, parse
from results import Result, encode, in_order, is_between_builds, mean_lead, read
from running import Race
from samples import SampleError


def main() -> int:
    options = parse()
    try:
        check_outputs(options)
        results = saved_results(options) if options.saved else race(options)
        print(f"{tables.conditions(results)}\n\n{tables.summary(results)}\n")
        write_outputs(results, options)
    except (RaceError, SampleError, OSError) as error:
        print(f"race: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    mean, worst = mean_lead(results), min(results, key=Result.lead)
    print(f"All cells: mean {mean:.2f}x, worst {worst.lead():.2f}x ({worst.cell})")
    return int(not mean or mean < options.need or worst.lead() < options.floor)


def check_outputs(options: Namespace) -> None:
    """Check the output paths first, so that a typo does not waste a long race."""
    for path in filter(None, (options.save, options.table, options.chart)):
        if path.is_dir() or not os.access(path.parent, os.W_OK):
            raise RaceError(f"cannot write {path}: it must be a file in a writable folder")
    if options.chart:
        chart.check(options.chart)
    if options.update_docs:
        chart.check(pages.CHART)
        pages.check()


def saved_results(options: Namespace) -> list[Result]:
    results = [r for path in options.saved for r in read(path) if is_chosen(r.cell, options)]
    if not results:
        raise RaceError(f"no chosen cell is in {', '.join(map(str, options.saved))}")
    if len({is_between_builds([result]) for result in results}) > 1:
        raise RaceError("results against peers and against another build cannot be mixed")
    return in_order(results)


def race(options: Namespace) -> list[Result]:
    results = read(options.save) if options.save and options.save.exists() else []
    if results and is_between_builds(results) != bool(options.against):
        raise RaceError(f"{options.save} would mix results against peers and against another build")
    done = {result.cell for result in results if options.resume and not result.fault()}
    cells = [cell for cell in chosen_cells(options) if cell not in done]

    against = options.against and options.against.resolve()
    rules = Race(options.runs, options.finalists, options.peers, against)
    models = {name: model_file(name) for name in dict.fromkeys(cell.model for cell in cells)}
    names = dict.fromkeys(cell.corpus for cell in cells)
    corpora = {name: corpus_file(name, options.field) for name in names}
    if folders := [rules.check(name, model) for name, model in models.items()]:
        print(f"Racing the piecemill in {' against that in '.join(map(str, folders[0]))}")
    for cell in cells:
        result = rules.run(cell, models[cell.model], corpora[cell.corpus])
        show(result)
        results = in_order([*results, result])
        if options.save:
            write_atomically(options.save, encode(results))
    print()
    return results


def show(result: Result) -> None:
    row = "  ".join(f"{result.mark(n)}{n} {result.figures[n].figure:.1f}" for n in result.ranking())
    print(f"{result.cell!s:30} {result.lead():6.2f}x  {result.unit:4}  {row}", flush=True)
    if fault := result.fault():
        print(f"  void: {fault}", flush=True)
    elif result.failures:
        print(f"  could not run: {' '.join(result.failures)}", flush=True)


def write_outputs(results: list[Result], options: Namespace) -> None:
    files = {}
    if options.table:
        files[options.table] = tables.report(results).encode()
    if options.chart:
        files[options.chart] = chart.draw(results, options.chart.suffix)
    if options.update_docs:
        published = pages.publishable(results)
        files |= pages.rewritten(published) | {pages.CHART: chart.draw(published, ".svg")}
    for path, content in files.items():
        write_atomically(path, content)


def write_atomically(path: Path, content: bytes) -> None:
    if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
        path.write_bytes(content)
        return
    path = path.resolve()
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
