"""Makes a step of a whole model durable on all ranks, and resumes from it."""

from typing import Any

import torch
from torch.distributed._shard.api import load_with_process_group
from torchrec.optim.keyed import KeyedOptimizer

from recperf.torchrec.fused_params import DIRECTORY
from recperf.torchrec.ledger import Ledger, write_durably
from recperf.torchrec.ranks import on_all_ranks
from recperf.torchrec.sharded import OnSsd, required_modules_on_ssd
from recperf.torchrec.state import IN_THE_STORES, StoredShardedTensor


def commit(model: torch.nn.Module, /, **others: Any) -> None:
    """Makes the current step durable. Call it on every rank, between steps.

    The tables on SSD are committed where they are. Each rank also saves the rest of the model and
    `others`: things with a state_dict, such as optimizers, and plain values, such as the step.
    """
    modules = _modules(model)
    if any(module.is_temporary for module in modules):
        raise ValueError(f"a commit would not outlast this job; give fused_params an {DIRECTORY}")
    ledgers = [module.ledger for module in modules]
    number = max(ledger.number for ledger in ledgers) + 1

    def save_the_rest() -> None:
        for ledger in ledgers:
            ledger.require_finished()
        saved = {
            "model": {name: _saved(part) for name, part in _parts(model).items()},
            "others": {name: _saved(other) for name, other in others.items()},
        }
        write_durably(ledgers[0].state_file(number), lambda file: torch.save(saved, file))

    def prepare() -> None:
        for ledger in ledgers:
            ledger.prepare(number, [other.record(number) for other in ledgers])

    on_all_ranks(ledgers[0].group, save_the_rest)
    on_all_ranks(ledgers[0].group, prepare)
    for ledger in ledgers:
        ledger.finish(number)


def resume(model: torch.nn.Module, /, **others: Any) -> dict[str, Any]:
    """Puts the rest of a new model, and `others`, at the commit at which its tables have opened.

    Call it on every rank, before the first step. It returns what else that commit was given, which
    is nothing if there has been no commit.
    """
    modules = _modules(model)
    ledgers = [module.ledger for module in modules]
    if not any(ledger.number for ledger in ledgers):
        return {}
    saved: dict[str, Any] = {}

    def read() -> None:
        saved.update(_read(ledgers))
        for name, other in others.items():
            if "state" not in saved["others"].get(name, {}):
                raise ValueError(f"the last commit has no state_dict of {name!r}")
            if not hasattr(other, "load_state_dict"):
                raise TypeError(f"{name} has no load_state_dict; resume returns plain values")

    on_all_ranks(ledgers[0].group, read)
    for name, other in others.items():
        _load(other, saved["others"].pop(name))
    for name, part in _parts(model).items():
        _load(part, saved["model"][name])
    for module in modules:
        module.fused_optimizer.zero_grad()  # which passes the learning rates on
    return {name: rest.get("state", rest.get("value")) for name, rest in saved["others"].items()}


def _modules(model: torch.nn.Module) -> list[OnSsd]:
    modules = required_modules_on_ssd(model)
    if any(module.ledger.group is not modules[0].ledger.group for module in modules):
        raise ValueError("the model's tables on SSD must be sharded over one process group")
    return modules


def _parts(model: torch.nn.Module) -> dict[str, Any]:
    """In the order of loading: giving an optimizer its first state makes a step."""
    modules = {"": model} if hasattr(model, "fused_optimizer") else dict(model.named_modules())
    optimizers = {
        f"{name}.fused_optimizer": module.fused_optimizer
        for name, module in modules.items()
        if hasattr(module, "fused_optimizer")
    }
    return optimizers | {"weights": model}


def _saved(thing: Any) -> dict[str, Any]:
    if not hasattr(thing, "state_dict"):
        return {"value": thing}
    saved = {"state": _without_stored(thing.state_dict())}
    # TorchRec's optimizers leave these out, and a scheduler does not set them when it is loaded.
    if isinstance(thing, KeyedOptimizer):
        saved["rates"] = [group.get("lr") for group in thing.param_groups]
    return saved


def _without_stored(state: Any) -> Any:
    for key, value in state.items() if isinstance(state, dict) else ():
        if isinstance(value, StoredShardedTensor):
            state[key] = IN_THE_STORES
        else:
            _without_stored(value)
    return state


def _load(thing: Any, saved: dict[str, Any]) -> None:
    if isinstance(thing, KeyedOptimizer) and len(thing.state) < len(saved["state"]["state"]):
        thing.init_state()  # it loads only into tensors that exist
        thing.zero_grad(set_to_none=True)
    thing.load_state_dict(saved["state"])
    if "rates" in saved:
        for group, rate in zip(thing.param_groups, saved["rates"], strict=True):
            if rate is not None:
                group["lr"] = rate


def _read(ledgers: list[Ledger]) -> dict[str, Any]:
    numbers = {str(ledger.folder): ledger.number for ledger in ledgers}
    if len(set(numbers.values())) > 1:
        raise RuntimeError(f"the model's collections were not committed together: {numbers}")
    for ledger in ledgers:
        ledger.require_committed_steps()
    with load_with_process_group(ledgers[0].group):
        return torch.load(ledgers[0].state_file(ledgers[0].number), weights_only=False)
