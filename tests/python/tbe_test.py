from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import TABLES, assert_same, classes, ops, ssd_tbe

ALL = torch.arange(20)
OFFSETS = torch.tensor([0, 2, 2, 5, 6, 9, 10])  # two features, batch size 3


def ids():
    return torch.randint(20, [10])


def rows_of(tbe):
    states = range(tbe.num_optimizer_states())
    return [
        [tbe.weights(t, ALL), *(tbe.optimizer_state(t, ALL, s) for s in states)] for t in (0, 1)
    ]


def embedding_bags(tables, indices):
    bag = torch.nn.functional.embedding_bag
    users = bag(indices[:5], tables[0], OFFSETS[:3], mode="sum")
    return torch.cat([users, bag(indices[5:], tables[1], OFFSETS[3:6] - 5, mode="mean")], 1)


def test_training_matches_embedding_bag_with_sgd(make_tbe):
    tbe = make_tbe(optimizer="sgd", learning_rate=0.1)
    tables = [tbe.weights(t, ALL).requires_grad_() for t in (0, 1)]
    sgd = torch.optim.SGD(tables, lr=0.1)
    for step in range(6):
        indices, gradient = ids(), torch.randn(3, tbe.output_width())
        if step == 3:
            tbe.set_learning_rate(0.5)
            sgd.param_groups[0]["lr"] = 0.5
        tbe.prefetch(indices, OFFSETS)
        if step % 2:
            pooled = tbe.lookup(indices, OFFSETS)
            (pooled * gradient).sum().backward()
        else:
            pooled = tbe.forward(indices, OFFSETS)
            tbe.backward(gradient)
        sgd.zero_grad()
        expected = embedding_bags(tables, indices)
        expected.backward(gradient)
        sgd.step()
        torch.testing.assert_close(pooled, expected)
    torch.testing.assert_close([tbe.weights(t, ALL) for t in (0, 1)], tables)
    assert (tbe.steps(), tbe.device()) == (6, torch.device("cpu"))


def test_sample_weights_get_gradients(make_tbe):
    tbe = make_tbe(TABLES[:1])
    indices, weights = ids(), torch.rand(10, requires_grad=True)
    expected = tbe.weights(0, indices).sum(1)
    tbe.lookup(indices, OFFSETS, per_sample_weights=weights).sum().backward()
    torch.testing.assert_close(weights.grad, expected)


@pytest.mark.parametrize("between", ["a second lookup", "set_weights", "the table"])
@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_sample_weights_get_the_gradient_of_the_rows_that_they_saw(make_tbe, between, precision):
    tables = [{"rows": 9, "dim": dim, "precision": precision} for dim in (3, 8)]
    tbe = make_tbe(tables, optimizer="sgd", learning_rate=0.5, init_lower=-1.0, init_upper=1.0)
    if between == "the table" and not hasattr(tbe, "table"):
        between = "set_weights"
    ids, offsets = torch.tensor([5, -1, 5, 2, 7, 5]), torch.tensor([0, 3, 3, 4, 6])
    sums = [tbe.weights(table, torch.arange(9)).float().sum(1) for table in (0, 1)]
    expected = torch.cat([sums[0][ids[:3]], sums[1][ids[3:]]]) * (ids >= 0)
    weights = [torch.ones(6, requires_grad=True) for _ in range(1 + (between == "a second lookup"))]
    loss = sum(tbe.lookup(ids, offsets, each).sum() for each in weights)
    if between == "set_weights":
        tbe.set_weights(0, torch.tensor([5]), torch.zeros(1, 3))
    elif between == "the table":
        tbe.table(1).zero_()
    loss.backward()
    torch.testing.assert_close([each.grad for each in weights], [expected] * len(weights))


def test_eval_mode_and_no_grad_record_nothing(make_tbe):
    tbe = make_tbe()
    with torch.no_grad():
        assert not tbe.lookup(ids(), OFFSETS).requires_grad
    tbe.eval()
    assert not tbe.training()
    assert not tbe.lookup(ids(), OFFSETS).requires_grad
    tbe.train()
    assert tbe.lookup(ids(), OFFSETS).requires_grad


def test_rows_can_be_set(make_tbe):
    tbe = make_tbe(optimizer="partial_rowwise_adam")
    rows = [torch.randn(20, 8), torch.randn(20, 8), torch.rand(20)]
    tbe.set_weights(1, ALL, rows[0])
    tbe.set_optimizer_state(1, ALL, rows[1])
    tbe.set_optimizer_state(1, ALL, rows[2], which=1)
    tbe.set_steps(9)
    assert_same(rows_of(tbe)[1], rows)
    assert tbe.steps() == 9


def test_a_dense_table_is_no_copy():
    tbe = classes.DenseTbe(TABLES, bounds_check="warning")
    tbe.table(0).fill_(2)
    assert tbe.forward(torch.full([10], 99), OFFSETS)[:, 0].tolist() == [4, 0, 6]
    assert tbe.bad_inputs() == 10


def test_a_deferred_check_skips_the_update_and_a_later_call_raises(make_tbe):
    tbe = make_tbe(bounds_check="deferred")
    output = tbe.forward(torch.full([10], 99), OFFSETS)
    tbe.backward(torch.ones_like(output))
    assert (tbe.steps(), tbe.bad_inputs()) == (0, 10)
    with pytest.raises(IndexError, match=r"earlier batch.*id 99"):
        tbe.forward(torch.full([10], 1), OFFSETS)
    tbe.backward(torch.ones_like(tbe.forward(torch.full([10], 1), OFFSETS)))
    assert tbe.steps() == 1


def test_lookup_by_name_keeps_its_tbe_alive(make_tbe):
    by_name = classes.KeyedTbe(make_tbe(optimizer="sgd", learning_rate=1), ["user", "item"])
    assert (by_name.keys(), by_name.length_per_key()) == (["user", "item"], [4, 8])
    batch = classes.KeyedJaggedTensor(["item", "user"], ALL[:2], torch.tensor([1, 1]))
    by_name.prefetch(batch)
    before = by_name.lookup(batch)
    ops.keyed_get(before, "item").sum().backward()
    after = by_name.forward(batch)
    change = ops.keyed_to_dict(after - before.detach())
    torch.testing.assert_close(change, {"user": torch.zeros(1, 4), "item": -torch.ones(1, 8)})
    by_name.backward(-torch.ones_like(after))
    torch.testing.assert_close(by_name.forward(batch), after + 1)


# Not one of these is a default.
SETTINGS = {
    "tables": [
        {"rows": 9, "dim": 4, "name": "t", "pooling": "mean", "precision": "bfloat16"}
        | {"init_lower": 1.25, "init_upper": 1.75, "expire_after_steps": 8}
    ],
    "feature_table_map": [0, 0],
    "seed": -3,
    "init_lower": 1.0,
    "init_upper": 2.0,
    "stochastic_rounding": False,
    "bounds_check": "ignore",
    "output_dtype": "float16",
    "optimizer": "adam",
    "learning_rate": 0.5,
    "eps": 0.25,
    "beta1": 0.125,
    "beta2": 0.75,
    "weight_decay": 0.375,
    "weight_decay_mode": "decouple",
    "max_norm": 8.0,
    "gradient_clipping": True,
    "max_gradient": 4.0,
    "momentum1_precision": "bfloat16",
    "momentum2_precision": "bfloat16",
}
SSD_SETTINGS = {
    "cache_rows": 5,
    "cache_bytes": 4096,
    "pad_rows": True,
    "enable_optimizer_offloading": True,
    "prefetch_depth": 2,
    "write_back": "every_victim",
    "cache_policy": "frequency",
    "host_tier_rows": 7,
    "store": "direct",
    "tuning": "fbgemm",
    "shards": 3,
    "io_threads": 2,
    "write_buffer_bytes": 4 << 20,
    "allow_direct_io": False,
    "allow_io_uring": False,
}


def test_every_setting_reaches_the_tbe_and_reads_back(tmp_path):
    dense = SETTINGS | {"gpu": -1, "pages": "default"}
    assert classes.DenseTbe(**dense).settings() == dense
    ssd = SETTINGS | SSD_SETTINGS | {"gpu": -1, "directory": str(tmp_path / "stóre 1")}
    ssd["read_only"] = False
    tbe = classes.SsdTbe(**ssd)
    assert tbe.settings() == ssd
    assert not tbe.direct_io()
    assert "2 I/O threads" in tbe.store_stats()["io_mode"]
    assert tbe.stored_row() == [8, 16]
    weights = tbe.weights(0, ALL[:9])
    assert weights.dtype == torch.bfloat16
    assert 1.25 <= weights.min() < weights.max() <= 1.75


@pytest.mark.parametrize(
    ("tables", "settings", "message"),
    [
        (TABLES, {"lr": 0.1}, "Unknown keyword argument 'lr'.*learning_rate"),
        (TABLES, {"cache_rows": 5}, "Unknown keyword argument 'cache_rows'"),
        (TABLES, {"seed": "1"}, "argument 'seed'"),
        (TABLES, {"optimizer": "lion"}, "'lion'; the choices are .*adam"),
        (TABLES, {"learning_rate": -1}, "learning_rate"),
        (TABLES, {"gpu": 99}, "gpu is 99"),
        ([{"row": 5, "dim": 4}], {}, r"tables\[0\] has the unknown setting 'row'.* rows, dim"),
        ([{"rows": 1e6, "dim": 4}], {}, r"tables\[0\]\['rows'\] must be of type int, not float"),
        ([{"rows": 5, "dim": 4, "precision": torch.float16}], {}, "must be of type str"),
        ([{"rows": 5}], {}, "dim"),
        ([{"dim": 4}], {}, r"tables\[0\] needs 'rows'"),
        ([{"rows": 5, "dim": 4, "init_lower": 1}], {}, "table 0: init_lower 1 and init_upper"),
        ([{"rows": 5, "dim": 4, "expire_after_steps": -1}], {}, "expire_after_steps"),
        (TABLES, {"output_dtype": "int8"}, "output_dtype"),
        (TABLES, {"read_only": True}, "Unknown keyword argument 'read_only'"),
        ([], {}, "table"),
    ],
)
def test_bad_settings_are_named(tables, settings, message):
    with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
        classes.DenseTbe(tables, **settings)


def test_bad_objects_are_named():
    with pytest.raises(RuntimeError, match="directory"):
        classes.SsdTbe(TABLES, cache_rows=4)
    with pytest.raises(TypeError, match="a DenseTbe or an SsdTbe, not int"):
        classes.KeyedTbe(3, ["a"])


def train(tbe, steps):
    for step in steps:
        torch.manual_seed(step)
        tbe.lookup(ids(), OFFSETS).square().sum().backward()


def test_an_ssd_tbe_resumes_at_its_checkpoint_and_equals_the_dense_one(tmp_path):
    dense, ssd = classes.DenseTbe(TABLES), ssd_tbe(tmp_path)
    train(dense, range(6))
    train(ssd, range(3))
    ssd.checkpoint()
    train(ssd, [99])
    settings = ssd.settings()
    with pytest.raises(RuntimeError, match="open"):
        classes.SsdTbe(**settings)
    ssd.close()
    ssd = classes.SsdTbe(**settings)
    train(ssd, range(ssd.steps(), 6))
    assert_same(rows_of(ssd), rows_of(dense))


def test_statistics_count_rows(tmp_path):
    tbe = ssd_tbe(tmp_path, TABLES[:1], cache_rows=20)
    tbe.initialize_all_rows()
    before = tbe.stats()
    for _ in range(2):
        tbe.lookup(ALL[:10], OFFSETS).sum().backward()
    tbe.flush()
    tbe.drain()
    change = {name: count - before[name] for name, count in tbe.stats().items()}
    counters = ["store_reads", "cache_hits", "store_writes", "first_touches"]
    assert [change[name] for name in counters] == [10, 10, 10, 0]
    assert tbe.store_stats()["user_bytes_written"] >= 30 * 16


@pytest.mark.parametrize("ahead", [8, 100])
def test_announced_batches_raise_the_hits_and_change_no_row(tmp_path, ahead):
    batches = [ids() for _ in range(160)]

    def trained(policy):
        tbe = ssd_tbe(tmp_path / policy, cache_rows=20, cache_policy=policy)
        for batch in batches[:ahead]:
            tbe.announce(batch, OFFSETS)
        assert tbe.stats()["store_reads"] == 0
        with pytest.raises(IndexError, match="id 20 is not in"):
            tbe.announce(torch.full([10], 20), OFFSETS)
        for step, batch in enumerate(batches):
            if step + ahead < len(batches):
                tbe.announce(batches[step + ahead], OFFSETS)
            if step % 10 != 9:  # an announced batch may never come
                tbe.backward(torch.ones_like(tbe.forward(batch, OFFSETS)))
        return tbe.stats()["cache_hits"], rows_of(tbe)

    (hits, rows), (usual_hits, usual_rows) = trained("lookahead"), trained("frequency")
    assert_same(rows, usual_rows)
    assert hits > (1.15 if ahead <= 64 else 1) * usual_hits


def test_views_read_and_write_rows_and_snapshots_keep_them(tmp_path):
    tbe = ssd_tbe(tmp_path)
    (weights, (momentum,)), _ = tbe.table_views()
    assert ops.is_backend_tensor(weights)
    assert (weights.shape, momentum.shape) == ((20, 4), (20,))
    expected = tbe.weights(0, ALL)
    snapshots = [ops.backend_snapshot(weights), tbe.table_views(snapshot=True)[0][0]]
    weights[2:4].copy_(torch.ones(2, 4))
    ops.backend_write(weights, ALL[4:5], torch.ones(1, 4))
    assert_same(ops.backend_read(weights, ALL[2:5]), torch.ones(3, 4))
    assert_same(tbe.weights(0, ALL[2:5]), torch.ones(3, 4))
    assert_same([snapshot.clone() for snapshot in snapshots], [expected] * 2)


def test_a_state_dict_moves_rows_to_another_sharding(tmp_path):
    whole = ssd_tbe(tmp_path / "whole")
    train(whole, range(3))
    ops.save_checkpoint(str(tmp_path / "saved"), whole.state_dict(snapshot=True))
    half = ssd_tbe(tmp_path / "half", [table | {"rows": 10} for table in TABLES], seed=5)
    state = half.state_dict(shards=[(10, 20), (10, 20)])
    assert {"steps", "users.weight", "table_1.momentum1"} < set(state)
    ops.load_checkpoint(str(tmp_path / "saved"), state)
    assert half.steps() == 3
    assert_same(half.weights(1, ALL[:10]), whole.weights(1, ALL[10:]))
    assert_same(half.optimizer_state(0, ALL[:10]), whole.optimizer_state(0, ALL[10:]))


def test_what_outlives_a_closed_tbe_raises(tmp_path):
    tbe = ssd_tbe(tmp_path)
    by_name, loss = classes.KeyedTbe(tbe, ["a", "b"]), tbe.lookup(ids(), OFFSETS).sum()
    weights = tbe.table_views()[0][0]
    tbe.close()
    tbe.close()
    for call in tbe.steps, by_name.keys, loss.backward, weights.clone:
        with pytest.raises(RuntimeError, match=r"closed|destroyed"):
            call()


def test_threads_take_turns_at_methods(tmp_path):
    tbe, dense = ssd_tbe(tmp_path), classes.DenseTbe(TABLES)
    batches = [ids() for _ in range(100)]
    with ThreadPoolExecutor(4) as pool:
        pooled = list(pool.map(lambda indices: tbe.forward(indices, OFFSETS), batches))
    assert_same(pooled, [dense.forward(indices, OFFSETS) for indices in batches])


def test_a_tbe_stays_outside_traced_graphs():
    tbe, indices = classes.DenseTbe(TABLES), ids()

    class Model(torch.nn.Module):
        def forward(self, indices):
            return tbe.lookup(indices, OFFSETS) + 1

    assert_same(torch.compile(Model(), backend="aot_eager")(indices), Model()(indices))
    with pytest.raises(NotImplementedError, match="cannot be traced"):
        torch.export.export(Model(), (indices,))
