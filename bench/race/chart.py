"""Results as a bar chart: piecemill, its fastest rival and `tokenizers`, for each model."""

import io
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cells import CHARTED, WORKLOADS, title
from errors import RaceError
from peers import ORACLE, OURS, peer_title
from results import Result
from tables import number

BLUE, GREY, PALE = "#1f6fd0", "#8a8a8a", "#c4c4c4"


def check(path: Path) -> None:
    if path.suffix not in (".svg", ".png"):
        raise RaceError(f"a chart is .svg or .png, which {path} is not")
    if not find_spec("matplotlib"):
        raise RaceError('a chart needs matplotlib: pip install ".[bench]"')


def draw(results: list[Result], suffix: str) -> bytes:
    """A panel for each of two workloads, on the first corpus."""
    import matplotlib
    from matplotlib.figure import Figure

    if not (results := [result for result in results if not result.fault()]):
        raise RaceError("every cell is void, so there is no chart to draw")
    corpus = results[0].cell.corpus
    results = [result for result in results if result.cell.corpus == corpus]
    raced = [result.cell.workload for result in results]
    workloads = [name for name in dict.fromkeys([*CHARTED, *WORKLOADS]) if name in raced][:2]
    models = list(dict.fromkeys(r.cell.model for r in results if r.cell.workload in workloads))

    # Text stays text, and the same results give the same file.
    style = {"svg.fonttype": "none", "svg.hashsalt": "piecemill", "font.size": 9}
    with matplotlib.rc_context(style | {"text.parse_math": False}):
        figure = Figure(figsize=(9, 0.8 + 0.62 * len(models)), layout="constrained")
        panels = figure.subplots(1, len(workloads), sharey=True, squeeze=False)[0]
        for panel, workload in zip(panels, workloads, strict=True):
            shown = [result for result in results if result.cell.workload == workload]
            for result in shown:
                _bars(panel, models.index(result.cell.model), result)
            panel.set_title(f"{WORKLOADS[workload].caption}, {shown[0].unit}", loc="left")
            panel.set(xticks=[], ylim=(len(models) - 0.5, -0.5))
            panel.set_yticks(range(len(models)), list(map(title, models)))
            panel.margins(x=0.35)
            panel.spines[["top", "right", "bottom"]].set_visible(False)
        note = f"Text: {title(corpus)}. Dark grey: the fastest rival. {results[0].machine}."
        if any(result.mark(result.rivals()[0]) for result in results):
            note += " ~: its ids differ."
        figure.supxlabel(note, fontsize=8, color="#555555")
        picture = io.BytesIO()
        metadata = {"Date": None} if suffix == ".svg" else None
        figure.savefig(picture, format=suffix[1:], metadata=metadata)
    return picture.getvalue()


def _bars(panel: Any, row: int, result: Result) -> None:
    colours = {OURS: BLUE, result.rivals()[0]: GREY}
    if ORACLE in result.figures:
        colours.setdefault(ORACLE, PALE)
    for place, (name, colour) in enumerate(colours.items()):
        value = result.figures[name].figure
        bar = panel.barh(row + 0.28 * (place - (len(colours) - 1) / 2), value, 0.25, color=colour)
        panel.bar_label(bar, [f"{result.mark(name)}{peer_title(name)}: {number(value)}"], padding=3)
