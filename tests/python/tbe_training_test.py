"""What a step can be given. tests/lib/tbe compares random mixes of these with ATen."""

import pytest
import torch
from support import assert_same

ONES = {"init_lower": 1.0, "init_upper": 1.0}
TWO_TABLES = [{"rows": 9, "dim": 4}, {"rows": 9, "dim": 8}]
ALL = torch.arange(9)


def bag(*ids):
    return torch.tensor(ids), torch.tensor([0, len(ids)])


def rows_of(tbe):
    return [tbe.weights(t, ALL) for t in (0, 1)]


@pytest.mark.parametrize("name", ["exact_adagrad", "adagrad"])
def test_adagrad_is_that_of_torch(make_tbe, name):
    tbe = make_tbe(TWO_TABLES[:1], optimizer=name, learning_rate=0.5, eps=1e-3)
    table = tbe.weights(0, ALL).requires_grad_()
    adagrad = torch.optim.Adagrad([table], lr=0.5, eps=1e-3)
    for _ in range(4):
        ids, gradient = torch.randint(9, [5]), torch.randn(5, 4)
        tbe.lookup(ids, torch.arange(6)).backward(gradient)
        adagrad.zero_grad()
        table[ids].backward(gradient)
        adagrad.step()
    torch.testing.assert_close(tbe.weights(0, ALL), table)
    torch.testing.assert_close(tbe.optimizer_state(0, ALL), adagrad.state[table]["sum"])


def test_adagrads_first_step_moves_each_weight_by_the_rate(make_tbe):
    tbe = make_tbe([{"rows": 3, "dim": 2}], optimizer="adagrad", learning_rate=0.5, eps=0, **ONES)
    tbe.lookup(*bag(1)).backward(torch.tensor([[4.0, -0.5]]))
    assert tbe.weights(0, ALL[1:2]).tolist() == [[0.5, 1.5]]


def test_variable_batches_come_out_by_rank_feature_and_sample(make_tbe):
    tbe = make_tbe(TWO_TABLES)
    a, b = rows_of(tbe)
    batch, sizes = (ALL[:7], ALL[:8]), {"batch_size_per_feature_per_rank": [[1, 2], [3, 1]]}
    expected = torch.cat([block.flatten() for block in (a[:1], b[3:6], a[1:3], b[6:7])])
    tbe.prefetch(*batch, **sizes)
    assert_same(tbe.forward(*batch, **sizes), expected)
    assert_same(tbe.lookup(*batch, **sizes), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size_per_feature_per_rank": [[2, 2]]}, "has 1 lists, but there are 2 features"),
        ({"batch_size_per_feature_per_rank": []}, "a list for each feature"),
        ({"batch_size_per_feature_per_rank": [[1, 1], [2]]}, "the same number of ranks"),
        ({"batch_size_per_feature_per_rank": [[5], [-1]]}, "the size -1"),
        ({"batch_size_per_feature_per_rank": [[1], [2]]}, "adds up to 3, so offsets needs 4"),
        ({"feature_requires_grad": [True]}, "has 1 entries"),
        ({"feature_requires_grad": "yes"}, "feature_requires_grad needs"),
        ({"per_sample_weights": torch.ones(4).double()}, "must be Float, Half or BFloat16"),
    ],
)
def test_bad_options_are_named(make_tbe, options, message):
    with pytest.raises((RuntimeError, TypeError), match=message):
        make_tbe(TWO_TABLES).lookup(ALL[:4], ALL[:5], **options)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_outputs_and_gradients_may_have_16_bits(make_tbe, dtype):
    table = {"rows": 5, "dim": 2, "init_lower": 1.5, "init_upper": 1.5}
    tbe = make_tbe([table], output_dtype=dtype, optimizer="sgd", learning_rate=1)
    pooled = tbe.lookup(*bag(0, 3))
    assert_same(pooled, torch.full([1, 2], 3, dtype=getattr(torch, dtype)))
    pooled.sum().backward()
    assert tbe.forward(*bag(0)).tolist() == [[0.5, 0.5]]
    tbe.backward(torch.ones(1, 2))
    assert tbe.forward(*bag(0)).tolist() == [[-0.5, -0.5]]


def test_sample_weights_may_come_from_autocast(make_tbe):
    tbe = make_tbe([{"rows": 6, "dim": 2}], **ONES)
    scale = torch.tensor([[2.0], [0.5]], requires_grad=True)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        pooled = tbe.lookup(*bag(1, 4), (scale @ torch.ones(1, 1)).flatten())
    pooled.sum().backward()
    assert (pooled.tolist(), scale.grad.tolist()) == ([[2.5, 2.5]], [[2.0], [2.0]])


@pytest.mark.parametrize("flags", [torch.tensor([0, 1], dtype=torch.int32), [False, True]])
def test_a_feature_without_grad_still_trains_its_rows(make_tbe, flags):
    tbe = make_tbe(TWO_TABLES, optimizer="sgd", learning_rate=1, **ONES)
    weights = torch.ones(2, requires_grad=True)
    tbe.lookup(ALL[:2], ALL[:3], weights, feature_requires_grad=flags).sum().backward()
    assert weights.grad.tolist() == [0, 8]
    assert tbe.weights(0, ALL[:1]).sum() == 0


def test_each_backward_pass_of_a_retained_graph_is_an_update(make_tbe):
    tbe = make_tbe([{"rows": 4, "dim": 2}], optimizer="sgd", learning_rate=0.25, **ONES)
    weights = torch.ones(1, requires_grad=True)
    pooled = tbe.lookup(*bag(2), weights)
    pooled.sum().backward(retain_graph=True)
    (2 * pooled).sum().backward()
    assert (tbe.weights(0, ALL[2:3]).tolist(), tbe.steps()) == ([[0.25, 0.25]], 2)
    assert weights.grad.tolist() == [6]  # both times from the row of ones


@pytest.mark.filterwarnings("ignore:Input #0 requires gradient and is not a double")
def test_gradcheck_runs(make_tbe):
    tbe = make_tbe(TWO_TABLES, learning_rate=0, init_lower=-1, init_upper=1)
    weights = torch.rand(4, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda scales: tbe.lookup(ALL[:4], ALL[:5], scales), weights, eps=1e-2, atol=1e-3
    )


@pytest.mark.parametrize("optimizer", ["rowwise_adagrad", "adam"])
def test_held_micro_batches_are_one_step_of_their_scaled_sum(make_tbe, optimizer):
    settings = {"optimizer": optimizer, "gradient_clipping": True, "max_gradient": 0.7}
    whole, held = make_tbe(TWO_TABLES, **settings), make_tbe(TWO_TABLES, **settings)
    held.hold_gradients(True)
    for step in range(3):
        ids, gradient, before = torch.randint(9, [2, 6]), torch.randn(6, 12), rows_of(held)
        whole.lookup(ids.flatten(), torch.arange(13)).backward(gradient)
        for part, own in zip(ids.chunk(3, 1), gradient.chunk(3), strict=True):
            held.lookup(part.flatten(), torch.arange(5)).backward(own * 1024)
        assert_same(rows_of(held), before)
        assert held.apply_gradients(1 / 1024)
        assert_same(rows_of(held), rows_of(whole))
        assert held.steps() == step + 1


def test_a_scaled_loss_does_not_clip_the_gradient_of_sample_weights(make_tbe):
    tbe = make_tbe([{"rows": 4, "dim": 2}], gradient_clipping=True, **ONES)
    weights = torch.ones(1, requires_grad=True)
    tbe.hold_gradients(True)
    (1024 * tbe.lookup(*bag(2), weights)).sum().backward()
    assert weights.grad.tolist() == [2048]


@pytest.mark.parametrize("bad", [float("inf"), float("nan"), 3e38])
def test_a_step_that_overflowed_is_skipped(make_tbe, bad):
    tbe = make_tbe([{"rows": 9, "dim": 1}], optimizer="sgd", learning_rate=1, **ONES)
    with pytest.raises(RuntimeError, match="needs hold_gradients"):
        tbe.apply_gradients()
    tbe.hold_gradients(True)
    for gradient in 1.0, bad, bad:
        tbe.lookup(*bag(2)).backward(torch.tensor([[gradient]]))
    with pytest.raises(RuntimeError, match="finite scale"):
        tbe.apply_gradients(float("nan"))
    assert not tbe.apply_gradients()
    assert tbe.apply_gradients()
    assert (tbe.steps(), tbe.stored_ids(0).tolist()) == (0, [])
    tbe.lookup(*bag(2)).sum().backward()
    tbe.hold_gradients(False)
    tbe.lookup(*bag(3)).sum().backward()
    assert tbe.weights(0, ALL[2:4]).tolist() == [[1], [0]]
    assert tbe.apply_gradients(scale=2)
    assert tbe.weights(0, ALL[2:4]).tolist() == [[-1], [0]]


def test_a_table_may_have_no_rows(make_tbe):
    tables = [{"rows": 0, "dim": 2}, {"rows": 9, "dim": 1}]
    with pytest.raises(IndexError, match="table 0, which has no rows"):
        make_tbe(tables).lookup(ALL[:2], ALL[:3])
    tbe = make_tbe(tables, bounds_check="ignore", **ONES)
    pooled = tbe.lookup(ALL[:2], ALL[:3])
    pooled.sum().backward()
    assert pooled.tolist() == [[0, 0, 1]]
    assert (tbe.weights(0, ALL[:0]).shape, tbe.stored_ids(0).shape) == ((0, 2), (0,))
