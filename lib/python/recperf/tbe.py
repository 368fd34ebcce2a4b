"""Table-batched embeddings as torch modules. See docs/python.md."""

import uuid
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import torch

from recperf.library import classes
from recperf.settings import DenseSettings, SsdSettings, Table, for_library
from recperf.stored import StoredTensor, slabs

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

# For each feature, its batch size on each rank.
BatchSizes = Sequence[Sequence[int]]

_UNBOUNDED = -1
_STATES = ("momentum1", "momentum2")
_MOST_TABLES_TO_PRINT = 8


class JaggedBatch(Protocol):
    """What a TBE needs of TorchRec's KeyedJaggedTensor."""

    def keys(self) -> list[str]: ...
    def values(self) -> torch.Tensor: ...
    def offsets(self) -> torch.Tensor: ...
    def weights_or_none(self) -> torch.Tensor | None: ...
    def variable_stride_per_key(self) -> bool: ...
    def stride_per_key_per_rank(self) -> list[list[int]]: ...
    def permute(self, indices: list[int]) -> "JaggedBatch": ...


class Tbe(torch.nn.Module):
    """What DenseTbe and SsdTbe share. It has no parameters: a backward pass updates the rows."""

    def __init__(
        self,
        kind: Any,
        tables: Sequence[Table],
        features: Sequence[str] | None,
        settings: dict[str, Any],
    ) -> None:
        super().__init__()
        listed = [for_library(table, Table, f"tables[{t}]") for t, table in enumerate(tables)]
        # For the library's classes that take a TBE, such as QuantizedTbe.
        self.native = kind(listed, **settings)
        self.training = self.native.training()
        self._closed = False
        self._settings: dict[str, Any] = self.native.settings()
        self._features = None if features is None else list(features)
        count = len(self._settings["feature_table_map"])
        if self._features is not None and len(self._features) != count:
            self.close()
            raise ValueError(f"the TBE has {count} features, but {len(self._features)} are named")

    def forward(
        self,
        indices: torch.Tensor | JaggedBatch,
        offsets: torch.Tensor | None = None,
        per_sample_weights: torch.Tensor | None = None,
        feature_requires_grad: torch.Tensor | Sequence[bool] | None = None,
        batch_size_per_feature_per_rank: BatchSizes | None = None,
    ) -> torch.Tensor:
        """Pools ids and offsets as FBGEMM's TBE does, or a KeyedJaggedTensor alone.

        The output is [batch, the sum of the features' dimensions].
        """
        *batch, weights, sizes = self._unpack(
            indices, offsets, per_sample_weights, batch_size_per_feature_per_rank
        )
        return self.native.lookup(*batch, weights, feature_requires_grad, sizes)

    def prefetch(
        self,
        indices: torch.Tensor | JaggedBatch,
        offsets: torch.Tensor | None = None,
        *,
        batch_size_per_feature_per_rank: BatchSizes | None = None,
        forward_stream: object = None,
    ) -> None:
        """Starts to read a coming batch's rows.

        FBGEMM's callers pass `forward_stream`. It is not needed, as a TBE orders its own work.
        """
        *batch, _, sizes = self._unpack(indices, offsets, None, batch_size_per_feature_per_rank)
        self.native.prefetch(*batch, batch_size_per_feature_per_rank=sizes)

    def announce(
        self,
        indices: torch.Tensor | JaggedBatch,
        offsets: torch.Tensor | None = None,
        *,
        batch_size_per_feature_per_rank: BatchSizes | None = None,
    ) -> None:
        """Tells a cache with cache_policy="lookahead" the ids of one of up to 64 coming batches."""
        *batch, _, sizes = self._unpack(indices, offsets, None, batch_size_per_feature_per_rank)
        self.native.announce(*batch, batch_size_per_feature_per_rank=sizes)

    def train(self, mode: bool = True) -> "Self":
        """In eval mode no row changes. A read_only TBE stays in it, so that its model may train."""
        if not self._closed:
            mode = mode and not self._settings.get("read_only")
            self.native.train(mode)
        return super().train(mode)

    def set_learning_rate(self, learning_rate: float) -> None:
        """Applies from the next update."""
        self.native.set_learning_rate(learning_rate)

    def hold_gradients(self, hold: bool = True) -> None:
        """While they are held, backward passes only add up."""
        self.native.hold_gradients(hold)

    def apply_gradients(self, scale: float = 1.0) -> bool:
        """Makes one update of the held gradients. False if one is not finite; all are dropped."""
        return self.native.apply_gradients(scale)

    def weights(self, table: int, ids: torch.Tensor) -> torch.Tensor:
        """A copy of these rows."""
        return self.native.weights(table, ids)

    def set_weights(self, table: int, ids: torch.Tensor, weights: torch.Tensor) -> None:
        """Leaves the rows' optimizer state as it is."""
        self.native.set_weights(table, ids, weights)

    def optimizer_state(self, table: int, ids: torch.Tensor, which: int = 0) -> torch.Tensor:
        """A copy of these rows' momentum1, or of their momentum2 if `which` is 1."""
        return self.native.optimizer_state(table, ids, which)

    def set_optimizer_state(
        self, table: int, ids: torch.Tensor, values: torch.Tensor, which: int = 0
    ) -> None:
        """Leaves the rows' weights as they are."""
        self.native.set_optimizer_state(table, ids, values, which)

    def erase(self, table: int, ids: torch.Tensor) -> None:
        """Makes these rows as if they had never been touched."""
        self.native.erase(table, ids)

    def stored_ids(self, table: int) -> torch.Tensor:
        """The sorted ids that hold trained or written rows."""
        return self.native.stored_ids(table)

    def steps(self) -> int:
        """The number of updates so far."""
        return self.native.steps()

    def set_steps(self, steps: int) -> None:
        """Adam's bias correction and stochastic rounding depend on it."""
        self.native.set_steps(steps)

    def bad_inputs(self) -> int:
        """The ids and offsets that `bounds_check` has counted."""
        return self.native.bad_inputs()

    def output_width(self) -> int:
        """The columns of a lookup's output."""
        return self.native.output_width()

    def settings(self) -> dict[str, Any]:
        """The keywords that make this TBE again, defaults included."""
        return self.native.settings() | ({"features": self._features} if self._features else {})

    def close(self) -> None:
        """Frees the tables or the store at once. It makes no checkpoint."""
        self._closed = True
        self.native.close()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def extra_repr(self) -> str:
        now = self._settings if self._closed else self.native.settings()
        lines = [
            f"{name}: {'unbounded' if table['rows'] == _UNBOUNDED else format(table['rows'], ',')}"
            f" x {table['dim']}, {table['precision']}, pooling={table['pooling']}"
            for name, table in zip(self._names(), now["tables"], strict=True)
        ]
        if (more := len(lines) - _MOST_TABLES_TO_PRINT) > 1:
            lines[_MOST_TABLES_TO_PRINT:] = [f"and {more} more tables"]
        shown = [f"optimizer={now['optimizer']}", f"learning_rate={now['learning_rate']:g}"]
        optional = ("directory", "store", "cache_rows", "cache_bytes")
        shown += [f"{name}={now[name]}" for name in optional if now.get(name)]
        shown += [name for name in ("enable_optimizer_offloading", "read_only") if now.get(name)]
        shown += [f"gpu={now['gpu']}"] * (now["gpu"] >= 0) + ["closed"] * self._closed
        return "\n".join([*lines, ", ".join(shown)])

    def _names(self) -> list[str]:
        return [table["name"] or f"table_{t}" for t, table in enumerate(self._settings["tables"])]

    def _unpack(
        self,
        batch: torch.Tensor | JaggedBatch,
        offsets: torch.Tensor | None,
        weights: torch.Tensor | None,
        sizes: BatchSizes | None,
    ) -> tuple[Any, ...]:
        if isinstance(batch, torch.Tensor):
            if offsets is None:
                raise TypeError("a tensor of ids needs its offsets")
            return batch, offsets, weights, sizes
        if not hasattr(batch, "weights_or_none"):
            raise TypeError(
                "a TBE takes a tensor of ids or TorchRec's KeyedJaggedTensor, not a "
                + type(batch).__name__
            )
        if offsets is not None or weights is not None or sizes is not None:
            raise TypeError("a KeyedJaggedTensor has its own offsets, weights and batch sizes")
        return unpack_jagged(self._in_feature_order(batch))

    def _in_feature_order(self, batch: JaggedBatch) -> JaggedBatch:
        keys, tables = batch.keys(), self._settings["feature_table_map"]
        wanted = self._features
        if wanted is None:
            names = self._names()
            if not set(names) & set(keys) and len(keys) == len(tables):
                return batch
            wanted = [names[table] for table in tables]
            if len(set(wanted)) < len(wanted) or not set(wanted) <= set(keys):
                raise ValueError(
                    f"it is unclear which of the keys {keys} belong to the tables {wanted}; give "
                    "the TBE `features`, with a key for each"
                )
        if keys == wanted:
            return batch
        position = {key: index for index, key in enumerate(keys)}
        if missing := [name for name in wanted if name not in position]:
            raise ValueError(f"the batch lacks the features {missing}; its keys are {keys}")
        return batch.permute([position[name] for name in wanted])

    def _tensors(self) -> dict[str, torch.Tensor]:
        """The state dict, without `steps`."""
        raise NotImplementedError

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, _: bool) -> None:
        state = self._tensors() | {"steps": torch.tensor([self.steps()])}
        destination.update({prefix + key: value for key, value in state.items()})

    def _load_from_state_dict(
        self,
        state: Mapping[str, Any],
        prefix: str,
        _metadata: object,
        _strict: bool,
        missing: list[str],
        unexpected: list[str],
        errors: list[str],
    ) -> None:
        own = self._tensors() | {"steps": torch.tensor([0])}
        given = {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}
        missing += [prefix + key for key in own if key not in given]
        unexpected += [prefix + key for key in given if key not in own]
        given = {key: given[key] for key in own if key in given}
        if faults := [fault for key in given for fault in _misfits(key, own, given)]:
            errors += [prefix + fault for fault in faults]
            return
        for table, name in enumerate(self._names()):
            self._load_table(table, name, own, given)
        if "steps" in given:
            self.set_steps(int(given["steps"].clone()))

    def _load_table(
        self, table: int, name: str, own: dict[str, torch.Tensor], given: dict[str, torch.Tensor]
    ) -> None:
        def new(part: str) -> torch.Tensor | None:
            """Nothing if it is a view of these very rows, as after a load in place."""
            source, target = given.get(f"{name}.{part}"), own.get(f"{name}.{part}")
            return None if isinstance(target, StoredTensor) and target.is_same(source) else source

        listed = given[f"{name}.weight_id"].clone() if f"{name}.weight_id" in given else None
        for which, part in enumerate(("weight", *_STATES), start=-1):
            if (source := new(part)) is None:
                continue
            for first, length in slabs(source):
                end = first + length
                ids = torch.arange(first, end) if listed is None else listed[first:end]
                rows = source.detach().narrow(0, first, length).clone()
                if part == "weight":
                    self.set_weights(table, ids, rows)
                else:
                    self.set_optimizer_state(table, ids, rows, which)
        if listed is not None:
            stored = self.stored_ids(table)
            self.erase(table, stored[~torch.isin(stored, listed.cpu())])
        elif (ages := new("weight_age")) is not None:
            own[f"{name}.weight_age"].copy_(ages)


def _misfits(key: str, own: dict[str, torch.Tensor], given: dict[str, Any]) -> list[str]:
    if not isinstance(given[key], torch.Tensor):
        return [f"{key} must be a tensor, not a {type(given[key]).__name__}"]
    shape = list(own[key].shape)
    if (ids := f"{key.rpartition('.')[0]}.weight_id") in own:
        if not isinstance(given.get(ids), torch.Tensor):
            return [f"{key} is of an unbounded table, so it needs the tensor {ids}"]
        shape[0] = given[ids].numel()
    found = list(given[key].shape)
    return [] if found == shape else [f"{key} has the shape {found}, but needs {shape}"]


def unpack_jagged(batch: JaggedBatch) -> tuple[Any, ...]:
    """Its ids, offsets, weights and variable batch sizes."""
    weights = batch.weights_or_none()
    # As in TorchRec, where whole numbers are some other module's data.
    if weights is not None and not weights.is_floating_point():
        weights = None
    sizes = batch.stride_per_key_per_rank() if batch.variable_stride_per_key() else None
    return batch.values(), batch.offsets(), weights, sizes


class DenseTbe(Tbe):
    """Embedding tables in memory, on the CPU or on the GPU `gpu`.

        tbe = DenseTbe([{"rows": 1000, "dim": 16}], optimizer="adam")
        tbe(indices, offsets).square().sum().backward()  # updates the rows

    `features` names the KeyedJaggedTensor's key for each feature.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        *,
        features: Sequence[str] | None = None,
        **settings: "Unpack[DenseSettings]",
    ) -> None:
        given = for_library(settings, DenseSettings, "DenseTbe")
        super().__init__(classes.DenseTbe, tables, features, given)

    def table(self, index: int) -> torch.Tensor:
        """A whole table, without a copy."""
        return self.native.table(index)

    def _tensors(self) -> dict[str, torch.Tensor]:
        state = {}
        for table, name in enumerate(self._names()):
            weights = state[f"{name}.weight"] = self.table(table)
            for which in range(self.native.num_optimizer_states()):
                ids = torch.arange(weights.size(0))
                state[f"{name}.{_STATES[which]}"] = self.optimizer_state(table, ids, which)
        return state


class SsdTbe(Tbe):
    """Embedding tables in the folder `directory`, behind a cache of `cache_rows` rows.

        with SsdTbe([{"rows": 10**9, "dim": 16}], directory="model", cache_rows=10**6) as tbe:
            tbe(indices, offsets).square().sum().backward()  # updates the rows
            tbe.checkpoint()

    It opens at the folder's last checkpoint. `features` is as in DenseTbe.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        *,
        features: Sequence[str] | None = None,
        **settings: "Unpack[SsdSettings]",
    ) -> None:
        given = for_library(settings, SsdSettings, "SsdTbe")
        super().__init__(classes.SsdTbe, tables, features, given)
        self._token = uuid.uuid4()

    def checkpoint(self) -> None:
        """Makes weights, optimizer state and steps durable, as one atomic step."""
        self.native.checkpoint()

    def flush(self) -> None:
        """Hands the changed rows to the store. That alone does not make them last."""
        self.native.flush()

    def drain(self) -> None:
        """Waits for all prefetching, write-back and compaction under way."""
        self.native.drain()

    def initialize_all_rows(self) -> None:
        """Writes every row of a new store now, instead of on its first use."""
        self.native.initialize_all_rows()

    def stats(self) -> dict[str, Any]:
        """The cache's hits, reads, writes and times."""
        return self.native.stats()

    def store_stats(self) -> dict[str, Any]:
        """The store's sizes and traffic."""
        return self.native.store_stats()

    def _tensors(self) -> dict[str, torch.Tensor]:
        views = self.native.state_dict()
        del views["steps"]
        return {key: StoredTensor.of(view, (self._token, key)) for key, view in views.items()}
