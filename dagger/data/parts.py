"""A part is what one worker collected in one round and one sitting: two Arrow streams and their receipt.

The streams only grow. The receipt says how many of their batches count, so a torn end is never read.
"""

import json
import math
import os
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from dagger import files
from dagger.errors import DaggerError
from dagger.spaces import Array

Table = dict[str, Array]
STREAMS = ("steps", "episodes")
INFO, NOTE = "info.", "gate."  # in front of kept info and a gate's notes, so that none takes the place of a column


class Gapped:
    """A column of images that holds only the rows in the mask `kept`."""

    def __init__(self, frames: Array, kept: Array) -> None:
        self.frames, self.kept = frames, kept
        self.shape, self.dtype = (len(kept), *frames.shape[1:]), frames.dtype

    def __len__(self) -> int:
        return len(self.kept)

    def __getitem__(self, rows: Any) -> Any:
        if not self.kept[rows].all():
            raise DaggerError(
                "This run stored images only for steps with a label. Read those, as in obs[dataset['labelled']], "
                "or train with keep_frames=True."
            )
        return self.frames[(np.cumsum(self.kept) - 1)[rows]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


def _stream_path(receipt: Path, stream: str) -> Path:
    return receipt.with_suffix(f".{stream}.arrow")


class PartWriter:
    def __init__(self, folder: Path, round: int, worker: int, sitting: int) -> None:
        self._path = folder / f"round-{round:03}-worker-{worker}-sitting-{sitting}.json"
        self._receipt: dict[str, Any] = {"round": round, "worker": worker, "sitting": sitting}
        self._batches = dict.fromkeys(STREAMS, 0)
        self._open: dict[str, tuple[BinaryIO, Any]] = {}

    def commit(self, tables: dict[str, Table], notes: dict[str, Any]) -> None:
        for stream, table in tables.items():
            batch = _to_arrow(table)
            if stream not in self._open:
                new = _stream_path(self._path, stream).open("wb")
                self._open[stream] = new, pa.ipc.new_stream(new, batch.schema)
            file, writer = self._open[stream]
            writer.write_batch(batch)
            file.flush()
            os.fsync(file.fileno())
            self._batches[stream] += 1
        files.write_json(self._path, self._receipt | {"batches": self._batches} | notes, indent=None)

    def close(self) -> None:
        for file, _ in self._open.values():
            file.close()


class Part:
    def __init__(self, path: Path) -> None:
        self.path = path
        receipt = self.receipt()
        self.round, self.worker, self.sitting = receipt["round"], receipt["worker"], receipt["sitting"]
        self.arrangement, self.errors, self.batches = receipt["arrangement"], receipt["errors"], receipt["batches"]
        self.log: list[dict[str, Any]] = receipt.get("log", [])
        self.driver_seconds: float = receipt.get("driver_seconds", 0.0)

    def receipt(self) -> dict[str, Any]:
        return dict(files.read_json(self.path))

    @cached_property
    def steps(self) -> list[Table]:
        return self._read("steps")

    @cached_property
    def episodes(self) -> list[Table]:
        return self._read("episodes")

    def _read(self, stream: str) -> list[Table]:
        path, count = _stream_path(self.path, stream), self.batches[stream]
        if not count:
            return []
        try:
            with pa.memory_map(str(path)) as file:  # the mapping outlives the file's handle
                batches = list(islice(pa.ipc.open_stream(file), count))
        except (OSError, pa.ArrowException) as error:
            raise files.damaged(path, error) from error
        if len(batches) < count:
            raise files.damaged(path, "it is cut short")
        return list(map(_from_arrow, batches))


def _to_arrow(table: Table) -> Any:
    """A column whose rows are arrays becomes flat fixed-size lists, with the shape in the field's metadata."""
    arrays, fields = [], []
    for name, column in table.items():
        shape = column.shape[1:]
        array, metadata = pa.array(getattr(column, "frames", column).ravel()), {"shape": json.dumps(shape)}
        if isinstance(column, Gapped):
            array = pa.LargeListArray.from_arrays(np.append(0, np.cumsum(column.kept)) * math.prod(shape), array)
        elif shape:
            array = pa.FixedSizeListArray.from_arrays(array, math.prod(shape))
        arrays.append(array)
        fields.append(pa.field(name, array.type, metadata=metadata if shape else None))
    return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))


def _from_arrow(batch: Any) -> Table:
    table: dict[str, Any] = {}
    for field, array in zip(batch.schema, batch.columns, strict=True):
        shape = json.loads(field.metadata[b"shape"]) if field.metadata else []
        flat = (array.values if shape else array).to_numpy(zero_copy_only=False)
        if pa.types.is_large_list(field.type):
            table[field.name] = Gapped(np.reshape(flat, (-1, *shape)), np.diff(array.offsets.to_numpy()) > 0)
        else:
            table[field.name] = np.reshape(flat, (len(array), *shape))
    return table
