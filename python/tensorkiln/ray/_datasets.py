"""Maps a Ray data set through workers that each hold an engine."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import ray.data

from tensorkiln import _native
from tensorkiln._engine import Engine
from tensorkiln._errors import InputError
from tensorkiln.ray._shipment import Shipment, expect_count

Rows = ray.data.Dataset | Iterable[Mapping[str, Any]]
Columns = Mapping[str, str] | str | None


def map_on_workers(
    dataset: Rows,
    worker: type,
    arguments: tuple[object, ...],
    engine: Engine,
    shipment: Shipment,
    batch_size: int | None,
    workers: int | None,
) -> ray.data.Dataset:
    """Each worker is made from the shipment and the arguments. Rows keep their order."""
    batch_size = _native.default_batch(engine._model) if batch_size is None else batch_size
    expect_count("batch_size", batch_size)
    if workers is None:
        pool = ray.data.ActorPoolStrategy(min_size=1)
    else:
        expect_count("workers", workers)
        pool = ray.data.ActorPoolStrategy(size=workers)
    # A copy, as the caller's data set would share the setting.
    ordered = ray.data.Dataset.copy(_as_dataset(dataset), _deep_copy=True)
    ordered.context.execution_options.preserve_order = True
    return ordered.map_batches(
        worker,
        fn_constructor_args=(shipment.stored(), *arguments),
        batch_size=batch_size,
        batch_format="numpy",
        compute=pool,
        **shipment.resources(),
    )


def _as_dataset(dataset: Rows) -> ray.data.Dataset:
    if isinstance(dataset, ray.data.Dataset):
        return dataset
    rows = list(dataset) if isinstance(dataset, Iterable) else [dataset]
    for row in rows:
        if not isinstance(row, Mapping):
            raise InputError(
                "dataset must be a ray.data.Dataset, or give a mapping of columns for each row; "
                f"got a {type(dataset).__name__}"
            )
    return ray.data.from_items(rows)


def input_columns(engine: Engine, columns: Columns) -> list[str]:
    """The column of each input. By default it has the input's name."""
    names = [port.name for port in engine.inputs]
    if isinstance(columns, str) and len(names) == 1:
        return [columns]
    columns = {} if columns is None else columns
    if not isinstance(columns, Mapping) or not set(columns) <= set(names):
        raise InputError(f"columns must map some of the inputs {names} to columns; got {columns!r}")
    return [columns.get(name, name) for name in names]


def expect_columns(batch: Mapping[str, Any], wanted: Sequence[str]) -> None:
    if missing := [name for name in wanted if name not in batch]:
        raise InputError(f"the data set has no column {missing[0]!r}; it has {list(batch)}")
