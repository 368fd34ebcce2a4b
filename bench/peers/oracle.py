"""FBGEMM as an oracle: ten training steps must leave our dense and SSD TBE with its weights,
and quantising must give its bytes."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import tbe_models
import torch
from agreement import require_close, require_equal
from command_line import Options
from tbe_models import QUANTIZED, Model

STEPS = 10
ROWS = 300
BATCH = 24
LONGEST_BAG = 6
RANKS = 3


def _cases(device: str, seed: int) -> Iterator[tuple[str, Callable[[], float]]]:
    """Each one's name, and what finds its largest error.

    They stay clear of what the CPU wheel gets wrong: it ignores max_norm, leaves 1/length out of a
    weighted mean's gradient, and drops weight decay unless features share the table.
    """
    train = partial(partial, _check_training, seed)
    for optimizer in "sgd", "adagrad", "rowwise_adagrad":
        model = Model(ROWS, (4, 36, 128), device, optimizer=optimizer)
        yield f"{optimizer}, sum", train(model)
        yield f"{optimizer}, weighted sum", train(model, weighted=True)
        yield f"{optimizer}, mean", train(replace(model, pooling="mean"))
        yield f"{optimizer}, shared tables", train(replace(model, features_per_table=2))
        yield f"{optimizer}, float16", train(replace(model, precision="float16"))
    for mode in "l2", "decouple":
        decaying = replace(model, features_per_table=2, weight_decay=0.3, weight_decay_mode=mode)
        yield f"rowwise_adagrad, {mode} decay", train(decaying)
    yield "rowwise_adagrad, variable batches", train(model, variable=True)
    yield "rowwise_adagrad, two backward passes", train(model, passes=2)
    yield "rowwise_adagrad, float16 output", train(replace(model, output="float16"))
    for precision, pooling in product(QUANTIZED, ["sum", "mean"]):
        served = Model(ROWS, (4, 36, 128), "cpu", precision, pooling=pooling)
        yield f"{precision}, {pooling}", partial(_check_quantized, seed, served)


def _batch(model: Model, weighted: bool, bags: int) -> list[Any]:
    """Some bags are empty, and small ids repeat within a bag."""
    lengths = torch.randint(LONGEST_BAG + 1, (bags,))
    offsets = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])
    indices = (torch.rand(int(offsets[-1])).pow(3) * ROWS).long()
    batch = [indices, offsets, *([torch.randn(len(indices))] if weighted else [])]
    return [tensor.to(model.device) for tensor in batch]


def _largest_error(
    ours: list[Any], model: Model, weighted: bool = False, variable: bool = False, passes: int = 1
) -> float:
    # Rounding to float16 can differ by one unit in the last place at each step.
    tolerance = 1e-5 if model.precision == "float32" else 5e-3
    output_tolerance = max(tolerance, torch.finfo(getattr(torch, model.output)).eps)
    tables = range(len(model.dims))
    ids = torch.arange(ROWS, device=model.device)
    theirs = tbe_models.training_tbe(model, [ours[0].weights(t, ids) for t in tables])
    errors = []
    for _ in range(STEPS):
        features = len(model.feature_table_map)
        sizes = torch.randint(1, BATCH, (features, RANKS)).tolist() if variable else None
        batch = _batch(model, weighted, sum(map(sum, sizes)) if sizes else features * BATCH)
        lookups = [theirs, *(tbe.lookup for tbe in ours)]
        expected, *outputs = (f(*batch, batch_size_per_feature_per_rank=sizes) for f in lookups)
        for _ in range(passes):
            gradient = torch.randn_like(expected)
            for pooled in expected, *outputs:
                pooled.backward(gradient, retain_graph=passes > 1)
        for pooled in outputs:
            errors.append(require_close("pooled embeddings", pooled, expected, output_tolerance))
    for tbe in ours:
        for t, weights in enumerate(theirs.split_embedding_weights()):
            errors.append(require_close("weights", tbe.weights(t, ids), weights, tolerance))
        if model.optimizer != "sgd":
            for t, (state,) in enumerate(theirs.split_optimizer_states()):
                errors.append(require_close("states", tbe.optimizer_state(t, ids), state))
    return max(errors)


def _check_training(seed: int, model: Model, **batches: Any) -> float:
    torch.manual_seed(seed)
    settings = tbe_models.our_settings(model, seed)
    with tempfile.TemporaryDirectory(prefix="recperf-oracle-") as folder:
        # The cache is smaller than a batch, so rows and their state keep passing through the store.
        on_ssd = torch.classes.recperf.SsdTbe(
            **settings, directory=folder, cache_rows=32, enable_optimizer_offloading=True
        )
        try:
            dense = torch.classes.recperf.DenseTbe(**settings)
            return _largest_error([dense, on_ssd], model, **batches)
        finally:
            on_ssd.close()


def _check_quantized(seed: int, model: Model) -> float:
    torch.manual_seed(seed)
    dense = torch.classes.recperf.DenseTbe(**tbe_models.our_settings(model, seed))
    tables = [dense.table(t) for t in range(len(model.dims))]
    for table in tables:
        # Rows of many sizes, down to those whose scale is 0 in float16, and some constant ones.
        table.normal_().mul_(torch.logspace(-9, 2, ROWS).unsqueeze(1))
        table[::7] = table[::7, :1]
    ours = torch.classes.recperf.QuantizedTbe(dense, model.precision)
    require_equal(
        [ours.row_bytes(t, torch.arange(ROWS)) for t in range(len(tables))],
        [tbe_models.quantized_rows(table, model.precision) for table in tables],
    )
    batch = _batch(model, model.pooling == "sum", len(tables) * BATCH)
    expected = tbe_models.inference_tbe(model, tables)(*batch)
    return require_close("pooled embeddings", ours.forward(*batch), expected)


def run(options: Options) -> bool:
    """Prints a line for each case, and returns whether all agree."""
    torch.set_num_threads(max(options.thread_counts))
    print(f"{f'oracle: {STEPS} steps, dense and SSD':<38}  difference from FBGEMM")
    agree = True
    for name, check in _cases(options.device, options.seed):
        try:
            outcome = f"{check():.1e}"
        except Exception as error:
            outcome = f"FAILED: {error}"
            agree = False
        print(f"{name:<38}  {outcome}", flush=True)
    print()
    return agree
