"""Training samples: splitting long ones, and padding a batch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from piecemill.base.arguments import choice, integer
from piecemill.pickles import restore
from piecemill.rows.padding import padded_width, place_in_row
from piecemill.rows.plan import Side

if TYPE_CHECKING:
    from numpy.typing import NDArray

# The label that loss functions ignore.
IGNORED = -100
_COLUMNS = ("input_ids", "labels", "loss_scale")


@dataclass(init=False)
class Sample:
    """One training example: ids, each with an optional label and loss weight.

    The constructor accepts any sequences or arrays of equal length, and stores them as lists. A
    sample is also a mapping from column names to columns, so a function for `datasets.map` can
    return it. Unlike a dict's, its `len` is the number of ids.

    >>> len(sample := Sample([5, 6, 7], labels=[-100, 6, 7])), sample["labels"]
    (3, [-100, 6, 7])

    Attributes:
        input_ids: The token ids.
        labels: The label for each id, with -100 where no loss is computed, or None. Labels are
            not shifted: `labels[i]` belongs to `input_ids[i]`, as transformers expects.
        loss_scale: The weight of each id in the loss, or None.
    """

    input_ids: list[int]
    labels: list[int] | None
    loss_scale: list[float] | None

    def __init__(
        self,
        input_ids: Iterable[int],
        labels: Iterable[int] | None = None,
        loss_scale: Iterable[float] | None = None,
    ) -> None:
        self.input_ids = _column("input_ids", input_ids, "iu")
        self.labels = None if labels is None else _column("labels", labels, "iu")
        self.loss_scale = None if loss_scale is None else _column("loss_scale", loss_scale, "iufb")
        self._check_lengths()

    def _check_lengths(self) -> None:
        for name, column in (("labels", self.labels), ("loss_scale", self.loss_scale)):
            if column is not None and len(column) != len(self):
                raise ValueError(f"{name} has {len(column)} items, but input_ids has {len(self)}")

    def __len__(self) -> int:
        return len(self.input_ids)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if type(self) is not Sample:
            return super().__reduce_ex__(protocol)
        return restore, ("Sample", ()), vars(self)

    def _columns(self) -> dict[str, list[Any]]:
        return {name: column for name in _COLUMNS if (column := getattr(self, name)) is not None}

    def __getitem__(self, name: str) -> list[Any]:
        return self._columns()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns())

    def get(self, name: str, default: Any = None) -> Any:
        """A column, or the default if the sample has none of that name."""
        return self._columns().get(name, default)

    def keys(self) -> Iterable[str]:
        """The names of the columns that the sample has."""
        return self._columns().keys()

    def values(self) -> Iterable[list[Any]]:
        """The columns that the sample has."""
        return self._columns().values()

    def items(self) -> Iterable[tuple[str, list[Any]]]:
        """The (name, column) pairs for the columns that the sample has."""
        return self._columns().items()

    def split(self, max_length: int) -> list[Sample]:
        """Split into consecutive samples of up to `max_length` ids. No id is dropped.

        In every part but the first, the first id gets label -100 and scale 0, because the model has
        no context from which to predict it.

        >>> [part.labels for part in Sample([5, 6, 7, 8], labels=[5, 6, 7, 8]).split(2)]
        [[5, 6], [-100, 8]]
        """
        max_length = integer("max_length", max_length, 1)
        self._check_lengths()
        parts = []
        for start in range(0, max(len(self), 1), max_length):
            span = slice(start, start + max_length)
            # Skip `__init__`, because these columns have been validated already.
            part = object.__new__(Sample)
            part.input_ids = self.input_ids[span]
            part.labels = None if self.labels is None else self.labels[span]
            part.loss_scale = None if self.loss_scale is None else self.loss_scale[span]
            if start and part.labels:
                part.labels[0] = IGNORED
            if start and part.loss_scale:
                part.loss_scale[0] = 0.0
            parts.append(part)
        return parts


Mapping.register(Sample)


def _column(name: str, values: Any, kinds: str) -> list[Any]:
    wanted = f"{name} must be a flat sequence of {'numbers' if 'f' in kinds else 'ints'}"
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise TypeError(f"{wanted}, not {type(values).__name__}")
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in kinds:
        return list(values.astype(np.float64 if "f" in kinds else np.int64).tolist())
    items = values.tolist() if hasattr(values, "tolist") else list(values)
    try:
        array = np.array(items)
    except ValueError:
        raise TypeError(wanted) from None
    if array.ndim != 1 or (array.size and array.dtype.kind not in kinds):
        raise TypeError(wanted)
    return list(array.astype(np.float64 if "f" in kinds else np.int64).tolist())


def collate(
    batch: Iterable[Sample | Mapping[str, Any] | Iterable[Sample]],
    *,
    pad_id: int = 0,
    padding_side: Side = "right",
    pad_to_multiple_of: int = 1,
) -> dict[str, NDArray[Any]]:
    """Pad a batch of samples into NumPy arrays with one row for each sample.

    An item of `batch` is a `Sample`, a list of samples such as `Sample.split` returns, or a dict
    with a sample's columns. The result always has `input_ids` and `attention_mask`, as int64. If
    the samples have them, it also has `labels` (int64, padded with -100) and `loss_scale` (float32,
    padded with 0).

    >>> collate([Sample([5, 6], labels=[5, 6]), Sample([7], labels=[7])])["labels"].tolist()
    [[5, 6], [7, -100]]

    Args:
        pad_id: The id with which `input_ids` is padded.
        padding_side: "right" or "left".
        pad_to_multiple_of: Round the width up to a multiple of this.
    """
    pad_id = integer("pad_id", pad_id, 0)
    choice("padding_side", padding_side, ("right", "left"))
    multiple = integer("pad_to_multiple_of", pad_to_multiple_of, 1)
    samples = _flatten(batch)
    width = padded_width(max(map(len, samples), default=0), multiple, len(samples))

    def padded(name: str, rows: list[Any], filler: int, dtype: type) -> NDArray[Any]:
        array: NDArray[Any] = np.full((len(rows), width), filler, dtype)
        for index, row in enumerate(rows):
            if row is None:
                raise ValueError(f"sample {index} of the batch has no {name}, but others have")
            array[index, place_in_row(len(row), width, padding_side)] = row
        return array

    columns: list[tuple[str, list[Any], int, type]] = [
        ("input_ids", [sample.input_ids for sample in samples], pad_id, np.int64),
        ("attention_mask", [np.ones(len(sample), bool) for sample in samples], 0, np.int64),
        ("labels", [sample.labels for sample in samples], IGNORED, np.int64),
        ("loss_scale", [sample.loss_scale for sample in samples], 0, np.float32),
    ]
    return {
        name: padded(name, rows, filler, dtype)
        for name, rows, filler, dtype in columns
        if not rows or any(row is not None for row in rows)
    }


def _flatten(batch: Iterable[Any]) -> list[Sample]:
    if isinstance(batch, Sample) or not isinstance(batch, Iterable):
        raise TypeError(f"batch must be an iterable of samples, not {type(batch).__name__}")
    samples = []
    for row, item in enumerate(batch):
        if isinstance(item, Mapping) and not isinstance(item, Sample) and "input_ids" in item:
            item = Sample(*(item.get(name) for name in _COLUMNS))  # type: ignore[arg-type]
        is_list = isinstance(item, Iterable) and not isinstance(item, Sample)
        for sample in item if is_list else [item]:
            if not isinstance(sample, Sample):
                kind = type(item).__name__
                raise TypeError(f"row {row} of batch must be a Sample or a list of them: {kind}")
            sample._check_lengths()
            samples.append(sample)
    return samples
