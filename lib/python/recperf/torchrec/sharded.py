"""TorchRec's sharded collections, with some or all of their tables on SSD."""

import shutil
import tempfile
import warnings
import weakref
from collections.abc import Iterator, MutableMapping
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import torch
from torchrec.distributed.comm import get_local_rank
from torchrec.distributed.embedding import ShardedEmbeddingCollection
from torchrec.distributed.embedding_sharding import FusedKJTListSplitsAwaitable
from torchrec.distributed.embeddingbag import ShardedEmbeddingBagCollection
from torchrec.distributed.types import ShardingEnv2D, ShardingType
from torchrec.modules.embedding_configs import data_type_to_dtype
from torchrec.optim.fused import EmptyFusedOptimizer

from recperf.tbe import SsdTbe
from recperf.torchrec import fused_params, state
from recperf.torchrec.fused_params import KERNEL
from recperf.torchrec.kernel import SsdKernel
from recperf.torchrec.ledger import Ledger
from recperf.torchrec.lookups import MakeKernel, PooledLookup, SequenceLookup, our_parts
from recperf.torchrec.ranks import on_all_ranks

_BY_ROWS = (ShardingType.ROW_WISE.value, ShardingType.TABLE_ROW_WISE.value)
SHARDING_TYPES = (
    ShardingType.TABLE_WISE.value,
    ShardingType.COLUMN_WISE.value,
    ShardingType.TABLE_COLUMN_WISE.value,
    *_BY_ROWS,
)


class OnSsd(torch.nn.Module):
    """What the two collections share. Its overrides come before the stock class's methods."""

    # The attribute that holds the tables, which is also the start of their keys.
    _TABLES: str
    ledger: Ledger
    _device: torch.device
    _first_keys: list[str] | None = None
    _announces = False

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self._constructing = True
        super().__init__(*arguments, **keywords)
        self._constructing = False
        # The tables are at a commit, and the rest of the model is not yet.
        self.awaits_resume = self.ledger.number > 0

    def _shardings(self) -> list[Any]:
        raise NotImplementedError

    def _lookup(self, sharding: Any, kind: str, make_kernel: MakeKernel) -> torch.nn.Module:
        raise NotImplementedError

    def create_grouped_sharding_infos(self, *arguments: Any) -> dict[str, list[Any]]:
        grouped = super().create_grouped_sharding_infos(*arguments)
        self._ours: dict[str, Any] = {}
        for info in (info for infos in grouped.values() for info in infos):
            name, plan = info.embedding_config.name, info.param_sharding
            if plan.compute_kernel == KERNEL:
                if plan.sharding_type not in SHARDING_TYPES:
                    raise ValueError(
                        f"table {name!r} is {plan.sharding_type}, but one on SSD must be one of "
                        + ", ".join(SHARDING_TYPES)
                    )
                fused_params.adopt_table(info, self._table_name_to_config[name])
                self._ours[name] = info
            elif plan.compute_kernel.startswith(("fused", "dense")):
                for key in fused_params.SSD_ONLY:
                    info.fused_params.pop(key, None)
        return grouped

    def _create_lookups(self) -> None:
        self._device = self._device or torch.device("cpu")
        self._require_usable_setting()
        group = self._env.process_group
        plan = {name: _described(info.param_sharding) for name, info in self._ours.items()}
        module = "module-" + quote(self._module_fqn or "", safe="")
        self.ledger = Ledger(self._directory() / module / f"rank-{group.rank()}", plan, group)
        on_all_ranks(group, self._open_stores)

    def _require_usable_setting(self) -> None:
        if self._device.type not in ("cpu", "cuda"):
            raise ValueError(f"tables on SSD train on a CPU or a CUDA GPU, not on {self._device}")
        if self._env.process_group is None:
            raise ValueError("tables on SSD need a process group, if only of one process")
        if isinstance(self._env, ShardingEnv2D):
            raise ValueError("tables on SSD cannot be replicated, as 2D sharding would do")
        if self._env.output_dtensor:
            raise ValueError("tables on SSD are saved as ShardedTensors; turn output_dtensor off")

    def _directory(self) -> Path:
        local_rank = get_local_rank(self._env.world_size, self._env.rank)
        named = {
            fused_params.storage_directory(info.fused_params, local_rank)
            for info in self._ours.values()
        }
        if len(named) > 1:
            raise ValueError(f"the tables of one collection need one {fused_params.DIRECTORY}")
        directory = named.pop()
        self.is_temporary = directory is None
        if directory is None:
            directory = Path(tempfile.mkdtemp(prefix="recperf-"))
            weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
            warnings.warn(
                f"fused_params has no {fused_params.DIRECTORY}, so the tables are in the temporary "
                f"folder {directory}, which may not be on an SSD and ends with this job",
                stacklevel=1,
            )
        return directory

    def _open_stores(self) -> None:
        kinds = {info.param_sharding.sharding_type for info in self._ours.values()}
        for kind, sharding in zip(self._sharding_types, self._shardings(), strict=True):
            if kind in kinds:
                self._lookups.append(self._lookup(sharding, kind, partial(self._open_kernel, kind)))
            else:
                self._lookups.append(sharding.create_lookup())
        self.ledger.require_committed_steps()

    def _open_kernel(self, kind: str, config: Any, pooling: Any) -> SsdKernel:
        name = f"{kind}-{len(self.ledger.tbes)}"
        kernel = SsdKernel(
            config,
            pooling,
            module_name=self._module_fqn or "",
            directory=self.ledger.folder / name,
            device=self._device,
            group=self._env.process_group,
        )
        self.ledger.tbes[name] = kernel.emb_module
        return kernel

    def _kernels(self) -> list[SsdKernel]:
        inside = (module for lookup in self._lookups for module in lookup.modules())
        return [module for module in inside if isinstance(module, SsdKernel)]

    def _initialize_torch_state(self) -> None:
        super()._initialize_torch_state()
        self._weights: dict[str, state.StoredShardedTensor] = {}
        kernels = self._kernels()
        for name, info in self._ours.items():
            self._weights[f"{self._TABLES}.{name}.weight"] = state.like_weights(
                info.param_sharding.sharding_spec.shards,
                [shard for kernel in kernels for shard in kernel.local_shards(name)],
                data_type_to_dtype(info.embedding_config.data_type),
                self._env.process_group,
            )
        self._register_state_dict_hook(OnSsd._add_tables)
        self._register_load_state_dict_pre_hook(OnSsd._load_tables, with_module=True)

    def reset_parameters(self) -> None:
        if self._constructing:
            self._register_stand_ins()
        else:
            warnings.warn("reset_parameters leaves the tables on SSD as they are", stacklevel=2)
        super().reset_parameters()

    def _register_stand_ins(self) -> None:
        """An empty parameter for each table, as stock TorchRec has on a rank without a shard."""
        kernels = self._kernels()
        for name in self._ours:
            weight = torch.nn.Parameter(torch.empty(0))
            optimizers = [kernel.fused_optimizer for kernel in kernels if kernel.local_shards(name)]
            weight._in_backward_optimizers = optimizers or [EmptyFusedOptimizer()]
            getattr(self, self._TABLES)[name].register_parameter("weight", weight)

    def _add_tables(self, destination: dict[str, Any], prefix: str, _metadata: object) -> None:
        destination.update({prefix + key: tensor for key, tensor in self._weights.items()})

    def _load_tables(self, given: MutableMapping[str, Any], prefix: str, *rest: Any) -> None:
        errors = rest[-1]
        # TorchRec starts from the unsharded module's weights, unless those are on the meta device.
        resuming = self._constructing and self.ledger.number > 0
        for key, tensor in self._weights.items():
            if prefix + key not in given:
                continue
            try:
                if not resuming:
                    tensor.load_state_dict(given[prefix + key])
            except ValueError as fault:
                errors.append(f"{prefix}{key}: {fault}")
            given[prefix + key] = torch.empty(0)
            self.awaits_resume = False

    def create_context(self) -> Any:
        if self.awaits_resume:
            self.awaits_resume = False
            warnings.warn(
                f"the tables in {self.ledger.folder} are at their last commit, but the rest of the "
                "model is not. Call recperf.torchrec.resume(model) first.",
                stacklevel=1,
            )
        return super().create_context()

    def input_dist(self, ctx: Any, features: Any) -> Any:
        # TorchRec finds its features where they were in the first batch, announced or not.
        self._first_keys = self._first_keys or [*features.keys()]
        if self._announces and features.keys() != self._first_keys:
            raise ValueError(
                "announce needs the keys that the collection gets, in their order, but it has had "
                f"both {self._first_keys} and {features.keys()}"
            )
        return super().input_dist(ctx, features)

    def announce(self, features: Any) -> None:
        self._announces = True
        context = super().create_context()
        sent = self.input_dist(context, features.to(self._device))
        # A train pipeline leaves the first exchange of a collection to this class.
        (arriving,) = FusedKJTListSplitsAwaitable([sent], [context], self._env.process_group).wait()
        for lookup, batch in zip(self._lookups, arriving.wait(), strict=True):
            if isinstance(lookup, PooledLookup | SequenceLookup):
                for kernel, part in our_parts(lookup, batch):
                    kernel.announce(part)

    def update_shards(self, *_: Any, **__: Any) -> None:
        raise NotImplementedError(
            "tables on SSD cannot be resharded in place; use torch.distributed.checkpoint"
        )


def _described(plan: Any) -> list[Any]:
    """A table's plan, as it comes back from JSON."""
    shards = [
        {"rank": s.placement.rank(), "offsets": [*s.shard_offsets], "sizes": [*s.shard_sizes]}
        for s in plan.sharding_spec.shards
    ]
    return [plan.sharding_type, *shards]


def _lookup_arguments(sharding: Any) -> dict[str, Any]:
    if hasattr(sharding, "_grouped_embedding_configs"):
        configs = sharding._grouped_embedding_configs
    else:
        configs = sharding._grouped_embedding_configs_per_rank[sharding._rank]
    return {
        "grouped_configs": configs,
        "pg": sharding._pg,
        "device": sharding._device,
        "env": sharding._env,
    }


class ShardedSsdBags(OnSsd, ShardedEmbeddingBagCollection):
    _TABLES = "embedding_bags"

    def _shardings(self) -> list[Any]:
        return self._embedding_shardings

    def _lookup(self, sharding: Any, kind: str, make_kernel: MakeKernel) -> torch.nn.Module:
        by_rows = ShardingType(kind) if kind in _BY_ROWS else None
        return PooledLookup(make_kernel, sharding_type=by_rows, **_lookup_arguments(sharding))


class ShardedSsdSequences(OnSsd, ShardedEmbeddingCollection):
    _TABLES = "embeddings"

    def _shardings(self) -> list[Any]:
        return list(self._sharding_type_to_sharding.values())

    def _lookup(self, sharding: Any, kind: str, make_kernel: MakeKernel) -> torch.nn.Module:
        return SequenceLookup(make_kernel, **_lookup_arguments(sharding))


def modules_on_ssd(model: torch.nn.Module) -> Iterator[OnSsd]:
    return (module for module in model.modules() if isinstance(module, OnSsd))


def required_modules_on_ssd(model: torch.nn.Module) -> list[OnSsd]:
    if modules := list(modules_on_ssd(model)):
        return modules
    raise ValueError("this model has no tables on SSD; pass the one that has been sharded")


def tbes(model: torch.nn.Module) -> list[SsdTbe]:
    """This rank's TBEs on SSD, for their `stats` and `settings`, or to `close` them."""
    return [tbe for module in modules_on_ssd(model) for tbe in module.ledger.tbes.values()]
