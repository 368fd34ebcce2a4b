"""FBGEMM's and TorchRec's sides alone, checked against plain torch. They need no librecperf.so."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import gather_cases
import tbe_cases
import tbe_models
import torch
import torchrec_cases
from agreement import require_close, require_equal
from case import Case
from command_line import Options
from tbe_models import EPS, LEARNING_RATE, QUANTIZED, Model

from recperf import bench
from recperf.bench import Side, Sides

# One shape of each kind keeps a pair of processes to seconds.
DIM = 128
BATCH = 512


def _tables(model: Model) -> list[torch.Tensor]:
    """All the same, which spares memory here. Each TBE makes copies."""
    table = torch.rand(model.rows, DIM, device=model.device)
    return [table.half() if model.precision == "float16" else table] * len(model.dims)


def _pooled(tables: list[torch.Tensor], indices: torch.Tensor) -> torch.Tensor:
    bags = indices.view(len(tables), tbe_cases.BATCH, tbe_cases.BAG)
    return torch.cat(
        [table[ids].float().sum(1) for table, ids in zip(tables, bags, strict=True)], 1
    )


def _lookup(model: Model, options: Options) -> Sides:
    tables = _tables(model)
    quantized = model.precision in QUANTIZED
    tbe = (tbe_models.inference_tbe if quantized else tbe_models.training_tbe)(model, tables)
    name = f"FBGEMM's {'inference' if quantized else 'training'} TBE"
    side = Side(name, torch.no_grad()(tbe.forward))
    draw = tbe_cases.batches("zipf", options)

    def check() -> None:
        indices, offsets = draw()
        # Each of a bag's rows may be off by half a step of its codes.
        most = tbe_cases.BAG / (2 ** QUANTIZED[model.precision] - 1) / 2 if quantized else 1e-3
        expected = _pooled(tables, indices)
        torch.testing.assert_close(side.call(indices, offsets), expected, rtol=0, atol=most)

    return Sides(side, check=check, draw=draw, items=tbe_cases.IDS)


def _train(model: Model, options: Options) -> Sides:
    tables = _tables(model)
    tbe = tbe_models.training_tbe(model, tables)
    gradient = torch.randn(tbe_cases.BATCH, model.output_width, device=model.device) / 100
    draw = tbe_cases.batches("zipf", options)

    def step(indices: torch.Tensor, offsets: torch.Tensor) -> None:
        with bench.range("fbgemm/forward"):
            pooled = tbe(indices, offsets)
        with bench.range("fbgemm/backward"):
            pooled.backward(gradient)

    def check() -> None:
        indices, offsets = draw()
        step(indices, offsets)
        ids = indices.chunk(len(tables))[0]
        of_ids = gradient[:, :DIM].repeat_interleave(tbe_cases.BAG, 0)
        change = torch.zeros_like(tables[0]).index_add_(0, ids, of_ids)
        if model.optimizer == "rowwise_adagrad":
            change /= change.square().mean(1, keepdim=True).sqrt() + EPS
        expected = tables[0] - LEARNING_RATE * change
        require_close("weights", tbe.split_embedding_weights()[0], expected)

    return Sides(Side("FBGEMM's training TBE", step), check=check, draw=draw, items=tbe_cases.IDS)


def _checked(name: str, call: Callable[[], Any], expected: Any) -> Sides:
    return Sides(Side(name, call), check=lambda: require_equal(call(), expected))


def _all_to_one(device: torch.device) -> Sides:
    inputs = [torch.rand(16, 16, device=device) for _ in range(gather_cases.SMALL_TENSORS)]
    op = torch.ops.fbgemm.all_to_one_device.default
    return _checked("fbgemm::all_to_one_device", partial(op, inputs, device), inputs)


def _merge(device: torch.device) -> Sides:
    arguments = gather_cases.merge_arguments(BATCH, DIM, device)
    op = partial(torch.ops.fbgemm.merge_pooled_embeddings.default, *arguments)
    return _checked("fbgemm::merge_pooled_embeddings", op, torch.cat(arguments[0], 1))


def _permute(device: torch.device) -> Sides:
    arguments = gather_cases.permute_arguments(BATCH, DIM, device)
    pooled, _, order, *_ = arguments
    op = partial(torch.ops.fbgemm.permute_pooled_embs.default, *arguments)
    expected = pooled.view(BATCH, -1, DIM)[:, order].flatten(1)
    return _checked("fbgemm::permute_pooled_embs", op, expected)


def _clone_shards(device: torch.device) -> Sides:
    wrapper = torchrec_cases.torchrec("distributed.shards_wrapper").LocalShardsWrapper
    offsets = [(0, i * torchrec_cases.SMALL[1]) for i in range(torchrec_cases.SHARDS)]
    values = [torch.rand(torchrec_cases.SMALL, device=device) for _ in offsets]
    shards = wrapper(values, offsets)
    return _checked("TorchRec's LocalShardsWrapper", lambda: shards.clone().local_shards(), values)


def _regroup(planned: bool, device: torch.device) -> Sides:
    keyed = torchrec_cases.torchrec("sparse.jagged_tensor").KeyedTensor
    parts, groups = torchrec_cases.regroup_inputs(DIM, str(device))
    inputs = [keyed(*part) for part in parts]
    columns = {
        key: block
        for keys, _, values in parts
        for key, block in zip(keys, values.split(DIM, 1), strict=True)
    }
    expected = [torch.cat([columns[key] for key in group], 1) for group in groups]
    if not planned:
        return _checked("KeyedTensor.regroup", partial(keyed.regroup, inputs, groups), expected)
    module = torchrec_cases.torchrec("modules.regroup").KTRegroupAsDict(groups, list("abcd"))
    return _checked("KTRegroupAsDict", lambda: list(module(inputs).values()), expected)


def cases(options: Options) -> Iterator[Case]:
    model = partial(Model, tbe_cases.ROWS, (DIM,) * tbe_cases.TABLES, options.device)
    device = torch.device(options.device)
    set_ups: dict[str, Callable[[], Sides]] = {}
    for precision in "float32", "float16", *QUANTIZED:
        set_ups[f"fbgemm/lookup/{precision}"] = partial(_lookup, model(precision), options)
    for optimizer in "sgd", "rowwise_adagrad":
        set_ups[f"fbgemm/train/{optimizer}"] = partial(_train, model(optimizer=optimizer), options)
    set_ups |= {
        "fbgemm/all_to_one": partial(_all_to_one, device),
        "fbgemm/merge": partial(_merge, device),
        "fbgemm/permute": partial(_permute, device),
        "torchrec/shards/clone": partial(_clone_shards, device),
        "torchrec/regroup/planned": partial(_regroup, True, device),
        "torchrec/regroup/unplanned": partial(_regroup, False, device),
    }
    for (name, set_up), threads in product(set_ups.items(), options.thread_counts):
        yield Case(f"upstream/{name}", set_up, threads)
