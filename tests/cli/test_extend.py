"""`train --extend` finds its model as `-m` does."""

from commands import run

import piecemill

TEXT = "low tide and high water\n" * 9


def test_extend_takes_a_subfolder(tmp_path):
    old = piecemill.train([TEXT], vocab_size=258)
    old.save(f"{tmp_path}/model/text/")
    (tmp_path / "a.txt").write_text(TEXT)
    train = ("train", tmp_path / "a.txt", "--vocab-size", 262, "-o", tmp_path / "new.json")
    assert "--subfolder needs --extend" in run(*train, "--subfolder", "text").failure()
    assert run(*train, "--extend", tmp_path / "model", "--subfolder", "text").status == 0
    assert old.vocab.items() < piecemill.load(tmp_path / "new.json").vocab.items()
