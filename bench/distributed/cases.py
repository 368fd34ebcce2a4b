"""What gather.py times. Baselines know all shapes beforehand and reuse their receive buffers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
import torch.distributed as dist
from job import ROOT

# One collective call. It returns the result on the root.
Collective = Callable[[], Any]


@dataclass
class Case:
    size: str
    world_size: int
    count: int
    shape: list[int]

    op: ClassVar[str]

    @property
    def name(self) -> str:
        return f"distributed/{self.op}/{self.size}/processes:{self.world_size}"

    @property
    def gathered_bytes(self) -> int:
        return self.world_size * self.count * math.prod(self.shape) * 4

    @property
    def workload(self) -> dict[str, str]:
        """For the context: what changes the work under this name."""
        shape = "x".join(map(str, self.shape)) or "scalar"
        settings = {"workload.tensors": str(self.count), "workload.shape": shape}
        return settings if self.size == "custom" else {}

    def inputs(self, rank: int, device: torch.device) -> list[torch.Tensor]:
        """Small whole numbers, so that sums are exact in any order."""
        generator = torch.Generator().manual_seed(rank)
        return [
            torch.randint(-8, 8, self.shape, generator=generator).to(device, torch.float32)
            for _ in range(self.count)
        ]

    def is_right(self, result: Any) -> bool:
        if dist.get_rank() != ROOT:
            return True
        by_rank = [self.inputs(rank, torch.device("cpu")) for rank in range(self.world_size)]
        try:
            expected = self.expected(by_rank)
            torch.testing.assert_close(result, expected, rtol=0, atol=0, check_device=False)
        except AssertionError:
            return False
        return True

    def calls(self, device: torch.device) -> tuple[Collective, dict[str, Collective]]:
        """Ours, and by name the ways to do the job without us. The first is the plainest."""
        raise NotImplementedError

    def expected(self, by_rank: list[list[torch.Tensor]]) -> Any:
        raise NotImplementedError

    def receive_buffers(self, like: torch.Tensor) -> list[torch.Tensor] | None:
        if dist.get_rank() != ROOT:
            return None
        return [torch.empty_like(like) for _ in range(self.world_size)]

    def gather_each(self, inputs: list[torch.Tensor]) -> Collective:
        """One gather per tensor, all queued before any is awaited. The root gets them by rank."""
        buffers = [self.receive_buffers(tensor) for tensor in inputs]
        by_rank = list(zip(*buffers, strict=True)) if dist.get_rank() == ROOT else None

        def each() -> Any:
            pairs = zip(inputs, buffers, strict=True)
            for work in [dist.gather(mine, into, ROOT, async_op=True) for mine, into in pairs]:
                work.wait()
            return by_rank

        return each


class AllToOne(Case):
    op = "all_to_one"

    def calls(self, device: torch.device) -> tuple[Collective, dict[str, Collective]]:
        inputs = self.inputs(dist.get_rank(), device)
        stacks = self.receive_buffers(torch.stack(inputs))
        views = stacks and [stack.unbind() for stack in stacks]

        def stacked() -> Any:
            dist.gather(torch.stack(inputs), stacks, ROOT)
            return views

        group = dist.group.WORLD.group_name
        return lambda: torch.ops.recperf.all_to_one_process(inputs, ROOT, group), {
            "one gather per tensor, all queued before any is awaited": self.gather_each(inputs),
            "stack + one gather": stacked,
        }

    def expected(self, by_rank: list[list[torch.Tensor]]) -> Any:
        return by_rank


class Merge(Case):
    op = "merge"

    def calls(self, device: torch.device) -> tuple[Collective, dict[str, Collective]]:
        inputs = self.inputs(dist.get_rank(), device)
        buffers = self.receive_buffers(torch.cat(inputs, 1))
        each = self.gather_each(inputs)

        def packed() -> Any:
            dist.gather(torch.cat(inputs, 1), buffers, ROOT)
            return buffers and torch.cat(buffers, 1)

        def unpacked() -> Any:
            by_rank = each()
            return by_rank and torch.cat([tensor for tensors in by_rank for tensor in tensors], 1)

        group = dist.group.WORLD.group_name
        return lambda: torch.ops.recperf.merge_to_one_process(inputs, ROOT, group), {
            "cat + one gather + cat": packed,
            "one gather per tensor + cat": unpacked,
        }

    def expected(self, by_rank: list[list[torch.Tensor]]) -> Any:
        return torch.cat([tensor for tensors in by_rank for tensor in tensors], 1)


class Sum(Case):
    op = "sum"

    def calls(self, device: torch.device) -> tuple[Collective, dict[str, Collective]]:
        inputs = self.inputs(dist.get_rank(), device)

        def reduced(total: torch.Tensor, others: list[torch.Tensor]) -> Any:
            for tensor in others:
                total.add_(tensor)
            dist.reduce(total, ROOT)
            return total

        ways: dict[str, Collective] = {
            "clone + add_ each + one reduce": lambda: reduced(inputs[0].clone(), inputs[1:]),
            "stack + sum + one reduce": lambda: reduced(torch.stack(inputs).sum(0), []),
        }
        if len(inputs) > 1:
            first, second, *rest = inputs
            ways["add + add_ each + one reduce"] = lambda: reduced(first + second, rest)
        group = dist.group.WORLD.group_name
        return lambda: torch.ops.recperf.sum_to_one_process(inputs, ROOT, group), ways

    def expected(self, by_rank: list[list[torch.Tensor]]) -> Any:
        return sum(tensor for tensors in by_rank for tensor in tensors)


def make_cases(world_size: int, count: int | None, shape: list[int] | None) -> list[Case]:
    sizes = {"many_small": (256, [16, 16]), "large": (4, [1024, 512])}
    if count is not None or shape is not None:
        sizes = {"custom": (count or 256, [16, 16] if shape is None else shape)}
    return [
        kind(size, world_size, tensors, dims)
        for kind in (AllToOne, Merge, Sum)
        for size, (tensors, dims) in sizes.items()
        if kind is not Merge or len(dims) == 2
    ]
