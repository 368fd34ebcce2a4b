"""Lookup and training steps of our TBEs in memory, against FBGEMM's."""

import gc
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any

import tbe_models
import torch
from agreement import require_close
from case import DIMS, Case
from command_line import Options
from jit_share import jit_share
from tbe_models import QUANTIZED, Model

from recperf.bench import Side, Sides, SkipError, machine

# The shape of FBGEMM's own benchmark, with a quarter of its tables.
TABLES = 8
ROWS = 100_000
BATCH = 512
BAG = 20
IDS = TABLES * BATCH * BAG
ZIPF_EXPONENT = 1.05
POOL_BATCHES = 50


@cache
def _id_pool(distribution: str, seed: int, device: str) -> torch.Tensor:
    generator = torch.Generator().manual_seed(seed)
    if distribution == "uniform":
        return torch.randint(ROWS, (POOL_BATCHES * IDS,), generator=generator).to(device)
    shares = torch.arange(1, ROWS + 1, dtype=torch.float64).pow(-ZIPF_EXPONENT).cumsum(0)
    points = torch.rand(POOL_BATCHES * IDS, dtype=torch.float64, generator=generator) * shares[-1]
    # Popular rows are scattered over the table.
    ids = torch.randperm(ROWS, generator=generator)[torch.searchsorted(shares, points)]
    return ids.to(device)


def batches(distribution: str, options: Options) -> Callable[[], tuple[Any, ...]]:
    """All sides draw from one stream, so none finds rows that another has just fetched."""
    pool = _id_pool(distribution, options.seed, options.device)
    offsets = torch.arange(0, IDS + 1, BAG, device=options.device)
    starts = random.Random(options.seed)
    return lambda: (pool.narrow(0, starts.randrange(len(pool) - IDS), IDS).clone(), offsets)


class _Tables:
    """One model at a time, as ours and as FBGEMM's. Neighbouring cases share it."""

    def __init__(self) -> None:
        self._key: Any = None
        self._tbes: list[Any] = []

    def get(self, model: Model, seed: int, makers: tuple[Any, ...]) -> list[Any]:
        if self._key != (model, makers):
            self._key, self._tbes = None, []
            gc.collect()  # so that two models are never in memory
            _require_memory(model, 1 + len(makers))
            ours = torch.classes.recperf.DenseTbe(**tbe_models.our_settings(model, seed))
            tables = [ours.table(t) for t in range(TABLES)]
            if model.precision in QUANTIZED:
                ours = torch.classes.recperf.QuantizedTbe(ours, model.precision)
            self._tbes = [ours, *(make(model, tables) for make in makers)]
            self._key = model, makers
        return self._tbes


_tables = _Tables()


def _half_output_tbe(model: Model, tables: list[torch.Tensor]) -> Any:
    """It writes half as much as we do, and takes another path, which can be the fastest."""
    make = tbe_models.inference_tbe if model.precision in QUANTIZED else tbe_models.training_tbe
    return make(replace(model, output="float16"), tables)


def _row_bytes(model: Model) -> int:
    if model.precision in QUANTIZED:
        return 4 + model.dims[0] * QUANTIZED[model.precision] // 8
    return model.dims[0] * getattr(torch, model.precision).itemsize


def _require_memory(model: Model, copies: int) -> None:
    needed = copies * TABLES * ROWS * _row_bytes(model) + (256 << 20)
    if model.precision in QUANTIZED:
        needed += TABLES * ROWS * model.dims[0] * 4
    if model.device == "cpu" and needed > (available := machine.available_memory()):
        raise SkipError(f"needs {needed >> 20} MiB of memory; {available >> 20} MiB are available")


def _names(model: Model, peers: Iterable[str]) -> list[str]:
    """Ours, then the peers'."""
    on_cpu = model.device == "cpu"
    pages = ", tables on huge pages" if on_cpu and machine.huge_pages_available() else ""
    ours = "QuantizedTbe" if model.precision in QUANTIZED else "DenseTbe"
    return [
        f"{ours}, from Python, ids checked{pages}",
        *(f"FBGEMM's {peer}, from Python, ids unchecked{pages}" for peer in peers),
    ]


def _lookup(model: Model, distribution: str, options: Options) -> Sides:
    makers: dict[str, Any] = {"inference TBE": tbe_models.inference_tbe}
    if model.precision in QUANTIZED:
        if model.device != "cpu":
            raise SkipError("QuantizedTbe runs on the CPU")
        makers["inference TBE with float16 output"] = _half_output_tbe
    else:
        makers = {"training TBE": tbe_models.training_tbe} | makers
    if model.precision == "float16":
        makers["training TBE with float16 output"] = _half_output_tbe
    tbe, *theirs = _tables.get(model, options.seed, tuple(makers.values()))
    if model.precision not in QUANTIZED:
        tbe.eval()
    calls = [tbe.forward, *(torch.no_grad()(module.forward) for module in theirs)]
    ours, *peers = map(Side, _names(model, makers), calls)
    draw = batches(distribution, options)

    def check() -> None:
        batch = draw()
        for peer in peers:
            expected = peer.call(*batch)
            tolerance = 1e-5 if expected.dtype == torch.float32 else 5e-3
            require_close("pooled embeddings", ours.call(*batch), expected, tolerance)

    def least_jit_share() -> dict[str, float]:
        # Of both TBEs: a slow one would lose the trial, and so never show in the figure.
        whole = [peer for peer, name in zip(peers, makers, strict=True) if "output" not in name]
        return {"peer_jit_share": min(jit_share(partial(p.call, *draw())) for p in whole)}

    proof = least_jit_share if model.device == "cpu" else None
    return Sides(
        ours, peers, check, draw=draw, bytes=IDS * _row_bytes(model), items=IDS, counters=proof
    )


def _train(model: Model, distribution: str, options: Options) -> Sides:
    tbe, training = _tables.get(model, options.seed, (tbe_models.training_tbe,))
    gradient = torch.randn(BATCH, model.output_width, device=model.device) / 100

    def step(lookup: Any, indices: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
        pooled = lookup(indices, offsets)
        pooled.backward(gradient)
        return pooled

    calls = [partial(step, tbe.lookup), partial(step, training.forward)]
    ours, theirs = map(Side, _names(model, ["training TBE"]), calls)
    draw = batches(distribution, options)

    def check() -> None:
        indices, offsets = draw()
        # An earlier case has trained the two on different batches.
        ids = [table_ids.unique() for table_ids in indices.chunk(TABLES)]
        for t, weights in enumerate(training.split_embedding_weights()):
            weights[ids[t]] = tbe.weights(t, ids[t])
        for t, state in enumerate(training.split_optimizer_states()):
            if state:
                state[0][ids[t]] = tbe.optimizer_state(t, ids[t]).flatten()
        require_close(
            "pooled embeddings", *(side.call(indices, offsets) for side in (ours, theirs))
        )
        for t, weights in enumerate(training.split_embedding_weights()):
            require_close("weights", tbe.weights(t, ids[t]), weights[ids[t]])

    def least_jit_share() -> dict[str, float]:
        forward = partial(training.forward, *draw())
        calls = [forward]
        if model.optimizer != "sgd":  # FBGEMM generates no code for SGD's update
            calls.append(partial(forward().backward, gradient, retain_graph=True))
        return {"peer_jit_share": min(map(jit_share, calls))}

    proof = least_jit_share if model.device == "cpu" else None
    moved = 3 * IDS * _row_bytes(model)
    return Sides(ours, [theirs], check, draw=draw, bytes=moved, items=IDS, counters=proof)


def cases(options: Options) -> Iterator[Case]:
    kinds = [("lookup", _lookup, "precision", name) for name in ("float32", "float16", *QUANTIZED)]
    kinds += [("train", _train, "optimizer", name) for name in ("sgd", "rowwise_adagrad")]
    for (op, set_up, setting, value), dim in product(kinds, DIMS):
        settings: dict[str, Any] = {setting: value}
        model = Model(ROWS, (dim,) * TABLES, options.device, **settings)
        for ids, threads in product(["uniform", "zipf"], options.thread_counts):
            case = f"fbgemm/{op}/{value}/dim:{dim}/ids:{ids}"
            yield Case(case, partial(set_up, model, ids, options), threads)
