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
from dagger.spaces import Array

Table = dict[str, Array]
STREAMS = ("steps", "episodes")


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
        self.arrangement, self.errors, self.batches = (
            receipt["arrangement"],
            receipt["errors"],
            receipt["batches"],
        )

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
        array, metadata = pa.array(column.ravel()), None
        if column.ndim > 1:
            array = pa.FixedSizeListArray.from_arrays(array, math.prod(column.shape[1:]))
            metadata = {"shape": json.dumps(column.shape[1:])}
        arrays.append(array)
        fields.append(pa.field(name, array.type, metadata=metadata))
    return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))


def _from_arrow(batch: Any) -> Table:
    table = {}
    for field, array in zip(batch.schema, batch.columns, strict=True):
        shape = json.loads(field.metadata[b"shape"]) if field.metadata else []
        flat = (array.values if shape else array).to_numpy(zero_copy_only=False)
        table[field.name] = np.reshape(flat, (len(array), *shape))
    return table
