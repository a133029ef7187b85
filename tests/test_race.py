"""Tests how bench/race checks ids and computes speed ratios. All figures here are made up."""

import json
import sys

import pytest
from support import ROOT, model_path, prose

sys.path.append(str(ROOT / "bench" / "race"))

import results
import tables
import worker
from cells import WORKLOADS, Cell
from errors import RaceError
from results import Figure, Result


def result(workload="passage", exact=1.0, required=(), **speeds):
    figures = {
        name: Figure(speed, exact if name == "piecemill" else 1.0, 0)
        for name, speed in speeds.items()
    }
    return Result(Cell("t5", "english", workload), figures, {}, [*required], 1, None, "a machine")


def test_the_lead_is_over_the_fastest_rival_even_one_with_wrong_ids():
    cell = result(piecemill=100, hf023=10)
    cell.record("tokie", Figure(50, 0.5, 0))
    cell.record("tokie", Figure(20, 0.5, 0))
    assert "100 / 50 ~tokie, **2.00x**" in tables.report([cell])
    assert result("load", piecemill=100, hf023=400, tokie=50).lead() == 0.5


def test_the_mean_is_geometric():
    cells = [result(piecemill=20, hf1=10), result("embed", piecemill=80, hf1=10)]
    assert "| Unigram (T5) | 4.00x | 2.00x | 2 |" in tables.headline(cells)


@pytest.mark.parametrize(
    ("void", "cause"),
    [
        (result(piecemill=9, hf1=1, exact=0.995), "ids are wrong for 0.5%"),
        (result(piecemill=9, hf1=1, required=["tokie"]), "tokie failed"),
        (result(piecemill=9), "no peer could run it"),
    ],
)
def test_an_invalid_cell_invalidates_its_mean(void, cause):
    cells = [void, result("embed", piecemill=80, hf1=10)]
    assert "| Unigram | void |" in tables.summary(cells)
    assert cause in tables.every_cell(cells)


def test_results_are_read_back_and_a_cells_last_result_wins(tmp_path):
    cells = [result(piecemill=1, hf1=1), result(piecemill=2, hf1=1)]
    (path := tmp_path / "results.jsonl").write_bytes(results.encode(cells))
    assert results.in_order(results.read(path)) == cells[1:]
    path.write_text("{}")
    with pytest.raises(RaceError, match="does not hold"):
        results.read(path)


@pytest.mark.parametrize("workload", WORKLOADS)
def test_a_worker_gives_a_figure_and_counts_the_texts_with_wrong_ids(workload, tmp_path):
    model, corpus, sample = str(model_path("gpt2")), tmp_path / "text", tmp_path / "ids.json"
    corpus.write_bytes(prose().encode())
    cases = worker.sample("hf023", model, corpus)
    cases[7][1].append(0)
    sample.write_text(json.dumps(cases))
    measured = worker.measure("piecemill", model, corpus, workload, sample)
    assert measured["exact"] == 199 / 200
    assert measured["figure"] > 0
