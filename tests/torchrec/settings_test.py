"""A sharder's settings reach its tables, or get an error or a warning."""

import gc
from functools import partial

import pytest
import torch
from fbgemm_gpu.split_embedding_configs import EmbOptimType
from jobs import Model, Setup, Trainer, everyones, job
from torch.distributed.optim import _apply_optimizer_in_backward
from torchrec.distributed import DistributedModelParallel

import recperf
from recperf.torchrec import SsdSharder, tbes


def test_shards_start_different_and_within_their_tables_range(tmp_path):
    def narrow_range(model):
        model.bags.embedding_bag_configs()[1].init_fn = partial(torch.nn.init.uniform_, a=2, b=3)

    def work():
        setup = Setup(("row_wise", "column_wise", "table_wise"), prepare=narrow_range)
        return Trainer(setup, tmp_path).whole_state()

    state = job(work)
    users, items = (
        state[f"model/bags.embedding_bags.{name}.weight"] for name in ("users", "goods")
    )
    assert 0.9 * 60**-0.5 < users.abs().max() <= 60**-0.5
    assert 2 <= items.min() < items.max() <= 3
    assert not (users[:30] == users[30:]).any() and not (items[:, :4] == items[:, 4:]).any()


@pytest.mark.parametrize("offloading", [False, True])
def test_settings_reach_the_store(offloading, tmp_path):
    def work():
        params = {"enable_optimizer_offloading": offloading, "cache_load_factor": 0.25}
        fused = {"betas": (0.5, 0.75)}
        setup = Setup(
            "last_rank", optimizer=EmbOptimType.ADAM, ssd_params=params, fused_params=fused
        )
        ours = Trainer(setup, tmp_path / "@local_rank")
        keys = {key.rpartition("/")[2]: v.shape for key, v in ours.whole_state().items()}
        assert keys["users.momentum1"] == keys["users.exp_avg_sq"] == (60, 16)
        return everyones([(t.native.stored_row(), t.settings()) for t in tbes(ours.model)])[1]

    [(stored_row, settings)] = job(work)
    assert stored_row == [64, 128 if offloading else 0]
    assert (settings["cache_rows"], settings["beta1"], settings["beta2"]) == (
        15 + 10 + 3,
        0.5,
        0.75,
    )
    assert settings["directory"].startswith(str(tmp_path / "1"))


def xavier(model):
    model.bags.embedding_bag_configs()[0].init_fn = torch.nn.init.xavier_uniform_


def with_momentum(model):
    _apply_optimizer_in_backward(
        torch.optim.SGD, model.bags.parameters(), {"lr": 1, "momentum": 0.9}
    )


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"ssd_params": {"l2_cache_size": 8}}, "l2_cache_size=8"),
        ({"ssd_params": {"enforce_hbm": True}}, "enforce_hbm=True"),
        ({"ssd_params": {"cache_load_factor": 20}}, "cache_load_factor must be"),
        ({"ssd_params": {"ssd_storage_directory": "/dev/null/x"}}, "/dev/null"),
        ({"optimizer": EmbOptimType.LAMB}, "unknown optimizer 'lamb'"),
        ({"prepare": xavier}, "init_fn"),
        ({"prepare": with_momentum}, "momentum=0.9"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_setting_that_cannot_be_kept_is_an_error_on_every_rank(changes, message, tmp_path):
    def work():
        with pytest.raises(Exception, match=message):
            Trainer(Setup("last_rank", **changes), tmp_path)

    job(work)


@pytest.mark.parametrize(
    "changes, message",
    [({"on_ssd": ()}, "no table of bags on SSD"), ({"fused_params": {"weight_decay": 1}}, "mode")],
)
def test_a_setting_without_effect_gets_a_warning(changes, message, tmp_path):
    def work():
        with pytest.warns(UserWarning, match=message):
            Trainer(Setup(**changes), tmp_path)

    job(work, 1)


def test_without_a_directory_the_tables_are_temporary():
    def work():
        with pytest.warns(UserWarning, match="temporary folder"):
            model = DistributedModelParallel(Model(Setup()), sharders=[SsdSharder()])
        with pytest.raises(ValueError, match="ssd_storage_directory"):
            recperf.torchrec.commit(model)
        folder = model.module.bags.ledger.folder
        assert folder.exists()
        del model
        gc.collect()
        assert not folder.exists()

    job(work)
