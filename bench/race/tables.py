"""Results as Markdown."""

import textwrap
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from cells import ENCODING, FAMILIES, WORKLOADS, title
from peers import ORACLE, OURS, PEERS, peer_title
from results import Result, is_between_builds, mean_lead
from running import OUT_OF_REACH

Key = TypeVar("Key", bound=Hashable)


def report(results: list[Result]) -> str:
    return "\n\n".join(part(results) for part in (conditions, summary, every_cell)) + "\n"


def conditions(results: list[Result]) -> str:
    """Where and how the figures were measured."""
    sentences = []
    ways = _grouped(results, lambda result: (result.machine, result.runs, result.finalists))
    for (machine, runs, finalists), group in ways.items():
        how = f"as the best of {runs} runs" if runs > 1 else "in one run"
        sentences.append(f"{_cells(group)} measured on {machine}, {how}.")
        if finalists and runs > 1 and not is_between_builds(group):
            sentences.append(
                f"After a cell's first round only piecemill and the fastest peers ran again: "
                f"at most {finalists}, each within {OUT_OF_REACH}x of the fastest."
            )
    if left_out := sum(ORACLE not in r.figures for r in results if not is_between_builds([r])):
        sentences.append(f"{peer_title(ORACLE)} was not timed in {left_out} of the cells.")
    raced = {name for result in results for name in result.figures}
    if versions := [pin.replace("==", " ") for name, pin in PEERS.items() if name in raced]:
        sentences.append(f"The peers: {', '.join(versions)}.")
    sentences.append(f"Ids were checked against {peer_title(ORACLE)} on 200 texts of each corpus.")
    return _paragraph(" ".join(sentences))


def summary(results: list[Result]) -> str:
    """The mean and worst lead of each family of models, and of each workload besides encoding."""
    rows = []
    rest = [
        r for name in WORKLOADS for r in results if r.cell.workload == name and name not in ENCODING
    ]
    others = _grouped(rest, lambda result: WORKLOADS[result.cell.workload].caption)
    for name, group in (_families(results) | others).items():
        worst = min(group, key=Result.lead)
        at = f"{_times(worst.lead())} ({' '.join(map(title, worst.cell))})"
        rows.append([name, _times(mean_lead(group)), at, f"{len(group)}: {_coverage(group)}"])
    head = [f"Lead over {_rival(results)}", "Geometric mean", "Worst cell", "Cells in the mean"]
    return _table(head, rows, "lrll")


def headline(results: list[Result]) -> str:
    """The summary of encoding alone, for the README."""
    rows = [
        [
            f"{name} ({_listed(result.cell.model for result in group)})",
            _times(mean_lead(group)),
            _times(min(map(Result.lead, group))),
            str(len(group)),
        ]
        for name, group in _families(results).items()
    ]
    table = _table([f"Lead over {_rival(results)}", "Mean", "Worst cell", "Cells"], rows, "lrrr")
    machines = " and on ".join(dict.fromkeys(result.machine for result in results))
    return f"{table}\n\n{_paragraph(f'Measured on {machines}.')}"


def every_cell(results: list[Result]) -> str:
    legend = f"Each cell is piecemill's MB/s, then that of {_rival(results)}, then the lead."
    if any(result.unit == "ms" for result in results):
        legend += " `load` is in milliseconds."
    if any(result.mark(name) for result in results for name in result.rivals()[:1]):
        legend += " A ~ marks a rival whose ids differ."
    parts = [_paragraph(legend)]
    for group in _grouped(results, lambda result: result.cell.workload in ENCODING).values():
        columns = [name for name in WORKLOADS if any(r.cell.workload == name for r in group)]
        rows = []
        for names, row in _grouped(group, lambda result: result.cell[:2]).items():
            entries = {result.cell.workload: _entry(result) for result in row}
            rows.append([*map(title, names), *(entries.get(column, "") for column in columns)])
        parts.append(_table(["Model", "Text", *columns], rows, "l" * (2 + len(columns))))
    return "\n\n".join(parts)


def _entry(result: Result) -> str:
    if fault := result.fault():
        return f"void: {fault}"
    best = result.rivals()[0]
    figures = " / ".join(number(result.figures[name].figure) for name in (OURS, best))
    return f"{figures} {result.mark(best)}{peer_title(best)}, **{_times(result.lead())}**"


def _coverage(results: list[Result]) -> str:
    """Describe exactly these cells, as a few products of models × corpora × workloads."""
    blocks: dict[tuple[str, str], list[str]] = {}
    for model, of_model in _grouped(results, lambda result: result.cell.model).items():
        corpora: dict[str, list[str]] = {}
        for corpus, row in _grouped(of_model, lambda result: result.cell.corpus).items():
            corpora.setdefault(_listed(r.cell.workload for r in row), []).append(corpus)
        for workloads, names in corpora.items():
            blocks.setdefault((_listed(names), workloads), []).append(model)
    return "; ".join(" × ".join((_listed(models), *rest)) for rest, models in blocks.items())


def _families(results: list[Result]) -> dict[str, list[Result]]:
    encoding = [result for result in results if result.cell.workload in ENCODING]
    return _grouped(encoding, lambda result: FAMILIES.get(result.cell.model, result.cell.model))


def _grouped(results: list[Result], key: Callable[[Result], Key]) -> dict[Key, list[Result]]:
    groups: dict[Key, list[Result]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return groups


def _rival(results: list[Result]) -> str:
    return "the baseline" if is_between_builds(results) else "the fastest peer"


def _cells(results: list[Result]) -> str:
    return "1 cell was" if len(results) == 1 else f"{len(results)} cells were"


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(title, dict.fromkeys(names)))


def number(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 10 else f"{figure:.1f}"


def _times(lead: float) -> str:
    if not lead:
        return "void"
    return f"{lead:.2f}x" if lead < 10 else f"{lead:.1f}x"


def _paragraph(text: str) -> str:
    return textwrap.fill(text, 100, break_on_hyphens=False)


def _table(head: list[str], rows: list[list[str]], alignment: str) -> str:
    def line(entries: list[str]) -> str:
        escaped = (" ".join(entry.replace("|", r"\|").split()) for entry in entries)
        return f"| {' | '.join(escaped)} |"

    rule = "".join("|--:" if side == "r" else "|---" for side in alignment) + "|"
    return "\n".join([line(head), rule, *map(line, rows)])
