"""recperf.DenseTbe and recperf.SsdTbe. tests/torchrec has what needs TorchRec or the wheel."""

import copy
import enum
import io

import pytest
import torch
import torch.distributed.checkpoint as dcp
from support import TABLES, assert_same, classes, ops

import recperf
from recperf import settings

IDS, OFFSETS = torch.tensor([1, 2, 2, 7, 19]), torch.tensor([0, 1, 3, 4, 5])
EVERY = torch.arange(20)


@pytest.fixture
def make(tmp_path_factory):
    def make(kind, tables=TABLES, **keywords):
        if kind == "dense":
            return recperf.DenseTbe(tables, **keywords)
        return recperf.SsdTbe(
            tables, directory=tmp_path_factory.mktemp("s"), cache_rows=4, **keywords
        )

    return make


def step(tbe):
    tbe(IDS, OFFSETS).square().sum().backward()


def contents(tbe):
    rows = [tbe.weights(t, EVERY) for t in range(2)]
    return rows, [tbe.optimizer_state(t, EVERY, w) for t in range(2) for w in range(2)], tbe.steps()


@pytest.mark.parametrize("kind", ["dense", "ssd"])
def test_it_trains_as_embedding_bag_does_and_follows_its_parents_mode(kind, make):
    tbe = make(kind, TABLES[:1], optimizer="sgd", learning_rate=0.5)
    bag = torch.nn.EmbeddingBag.from_pretrained(
        tbe.weights(0, EVERY), freeze=False, mode="sum", include_last_offset=True
    )
    parent = torch.nn.ModuleList([tbe])
    for model in tbe, bag:
        step(model)
    torch.optim.SGD(bag.parameters(), 0.5).step()
    torch.testing.assert_close(tbe.weights(0, EVERY), bag.weight.detach())
    parent.eval()
    assert not tbe(IDS, OFFSETS).requires_grad
    parent.train()
    assert tbe(IDS, OFFSETS).requires_grad and not list(parent.parameters())


@pytest.mark.parametrize("through", ["itself", "deepcopy", "torch.save", "dcp", "save_checkpoint"])
@pytest.mark.parametrize("target", ["dense", "ssd"])
@pytest.mark.parametrize("source", ["dense", "ssd"])
@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_a_state_dict_moves_between_all_kinds(source, target, through, make, tmp_path):
    saving, loading = (
        torch.nn.ModuleDict({"sparse": make(kind, optimizer="partial_rowwise_adam", seed=seed)})
        for seed, kind in enumerate([source, target])
    )
    step(saving["sparse"])
    state = saving.state_dict()
    assert "sparse.users.weight" in repr(state) and state.keys() == loading.state_dict().keys()
    if through == "deepcopy":
        state = copy.deepcopy(state)
    elif through == "torch.save":
        torch.save(state, file := io.BytesIO())
        state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    elif through == "dcp":
        dcp.save(state, checkpoint_id=tmp_path)
        dcp.load(state := loading.state_dict(), checkpoint_id=tmp_path)
    elif through == "save_checkpoint":
        ops.save_checkpoint(str(tmp_path), dict(state))
        ops.load_checkpoint(str(tmp_path), state := dict(loading.state_dict()))
    loading.load_state_dict(state)
    for model in saving, loading:
        step(model["sparse"])
    assert_same(contents(loading["sparse"]), contents(saving["sparse"]))


def test_loading_its_own_state_writes_no_row(make):
    tbe = make("ssd")
    step(tbe)
    tbe.load_state_dict(tbe.state_dict())
    assert tbe.stored_ids(0).tolist() == [1, 2]


def test_unbounded_and_expiring_tables_load(make):
    tables = [{"rows": -1, "dim": 4}, {"rows": 20, "dim": 4, "expire_after_steps": 2}]
    source, target = (make("ssd", tables, enable_optimizer_offloading=True) for _ in range(2))
    step(source)
    target.set_weights(0, torch.tensor([2**50]), torch.ones(1, 4))
    for tbe in source, target:
        tbe.load_state_dict(source.state_dict())
        assert [tbe.stored_ids(t).tolist() for t in range(2)] == [[1, 2], [7, 19]]
    assert_same(copy.deepcopy(target.state_dict()), copy.deepcopy(source.state_dict()))


@pytest.mark.parametrize("kind", ["dense", "ssd"])
def test_a_state_that_does_not_fit_changes_nothing(kind, make):
    tbe = make(kind, optimizer="adam")
    before, other = contents(tbe), make("dense", optimizer="adam", seed=5).state_dict()
    with pytest.raises(RuntimeError, match=r"table_1.weight has the shape \[20, 4\]"):
        tbe.load_state_dict(other | {"table_1.weight": torch.zeros(20, 4)})
    assert_same(contents(tbe), before)
    keys = tbe.load_state_dict({"extra": torch.zeros(1), "steps": torch.tensor([3])}, strict=False)
    assert keys.unexpected_keys == ["extra"] and "users.weight" in keys.missing_keys


def test_a_huge_table_prints_but_is_not_read_into_memory(make):
    tbe = make("ssd", [{"rows": 10**9, "dim": 16, "name": "users"}], optimizer="sgd")
    assert "users: 1,000,000,000 x 16, float32, pooling=sum" in repr(tbe)
    assert "size=(1000000000, 16)" in repr(tbe.state_dict())
    with pytest.raises(RuntimeError, match="over 1 GiB"):
        torch.save(tbe.state_dict(), io.BytesIO())


def test_a_with_block_closes_the_store_and_its_settings_open_it_again(tmp_path):
    optimizer = enum.Enum("Optimizer", "EXACT_ADAGRAD").EXACT_ADAGRAD
    table = {"rows": 20, "dim": 4, "precision": torch.bfloat16}
    keywords = {"optimizer": optimizer, "output_dtype": torch.float16, "features": ["a", "b"]}
    with recperf.SsdTbe([table, table], directory=tmp_path, cache_rows=4, **keywords) as tbe:
        assert tbe(IDS, OFFSETS).dtype == torch.float16
        step(tbe)
        tbe.checkpoint()
        again = tbe.settings()
    assert "optimizer=adagrad" in repr(tbe.eval()) and "closed" in repr(tbe)
    with recperf.SsdTbe(**again | {"read_only": True}) as reader:
        assert reader.steps() == 1 and not reader.train().training
        assert classes.QuantizedTbe(reader.native).precision() == "int8"


def test_the_typed_settings_are_the_librarys(make):
    for kind, typed in ("dense", settings.DenseSettings), ("ssd", settings.SsdSettings):
        assert make(kind).settings().keys() - {"tables"} == typed.__annotations__.keys()
    table = {"rows": 1, "dim": 4, "init_lower": 0, "init_upper": 1, "expire_after_steps": 1}
    assert (
        make("dense", [table]).settings()["tables"][0].keys()
        == settings.Table.__annotations__.keys()
    )
    with pytest.raises(TypeError, match=r"no setting 'lr'.*learning_rate"):
        make("dense", lr=1)


def test_torch_profiler_sees_a_step_and_only_while_it_records(make):
    tbe = make("ssd")
    step(tbe)
    with torch.profiler.profile(record_shapes=True) as profile:
        step(tbe)
    step(tbe)
    events = [event for event in profile.events() if event.name.startswith("recperf::")]
    names = [event.name for event in events]
    assert names.count("recperf::tbe/forward") == names.count("recperf::tbe/backward") == 1
    lookup = next(event for event in events if event.name == "recperf::tbe/lookup")
    assert lookup.cpu_parent.name == "recperf::tbe/forward"
