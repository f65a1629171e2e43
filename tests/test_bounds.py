from math import sqrt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

import dissim
from dissim import Directions, bounds, reference

COSINES = [1 / 2, sqrt(2) / 2, sqrt(3) / 2]
ROUNDING = 1e-14


@pytest.fixture(params=["real", "complex", "centred", "inner"])
def triple(request):
    """2,000 each of V, W and U, in few dimensions so that the bounds are approached."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 2000, 3))
    if request.param == "complex":
        x = x + 1j * rng.normal(size=x.shape)
    x = x * [3, 1, 0.5]
    inner = [[2, 1, 0], [1, 3, -1], [0, -1, 9]] if request.param == "inner" else None
    return [Directions(rows, center=request.param == "centred", inner=inner) for rows in x]


def measures(a, b):
    return dissim.paired(a, b, form="cos"), dissim.paired(a, b)


def assert_sharp(slack):
    assert -ROUNDING <= slack.min() < 0.03


def test_properties_2_2_and_2_4(triple):
    v, w, u = triple
    sines, sine = (dissim.paired(u, v), dissim.paired(u, w)), dissim.paired(v, w)
    assert_sharp(bounds.sine_upper_bound(*sines) - sine)
    assert_sharp(sine - bounds.sine_lower_bound(*sines))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(arrays(float, (3, 3), elements=st.integers(-9, 9)), st.sampled_from([1, 1e-4, 1e-10]))
def test_triangle_inequality_at_any_scale_of_angle(offsets, size):
    D = dissim.cdist(Directions([0.3, 0.5, 0.7] + size * offsets))
    assert D[0, 2] <= (D[0, 1] + D[1, 2]) * (1 + 1e-11) + ROUNDING


def test_one_minus_cos_is_no_metric():
    C = 1 - dissim.cdist(Directions([[1, 0], [1, 1], [0, 1]]), form="cos")
    assert C[0, 2] > C[0, 1] + C[1, 2] + 0.4


@pytest.mark.parametrize("delta", [0.1, 0.6, 0.9])
def test_properties_2_3_and_2_5(triple, delta):
    v, w, u = triple
    cos, sine = measures(v, w)
    assert_array_equal(abs(cos) > delta, sine < bounds.sine_threshold(delta))
    (cos_v, sine_v), (cos_w, sine_w) = measures(u, v), measures(u, w)
    excluded = bounds.rules_out(sine_v, sine_w, delta)
    assert excluded.any() or delta < 0.5
    assert (abs(cos[excluded]) <= delta).all()
    # The paper says that 2.5 can decide where 2.6 cannot. It never does.
    assert (bounds.cos_upper_bound(abs(cos_v), abs(cos_w))[excluded] <= delta).all()


def test_properties_2_6_and_2_7_are_one_sharp_bound(triple):
    v, w, u = triple
    cos = dissim.paired(v, w, form="cos")
    (cos_v, sine_v), (cos_w, sine_w) = measures(u, v), measures(u, w)
    known = cos_v, cos_w, sine_v, sine_w
    upper = bounds.cos_upper_bound(*known)
    assert_sharp(upper - cos.real)
    assert_sharp(cos.real - bounds.cos_lower_bound(*known))
    assert_sharp(bounds.cos_upper_bound(abs(cos_v), abs(cos_w), sine_v, sine_w) - abs(cos))
    assert_allclose(bounds.cos_upper_bound_by_chord(*known), upper, atol=ROUNDING)
    assert_allclose(bounds.cos_upper_bound(cos_v, cos_w), upper, atol=1e-9)


@pytest.mark.parametrize(
    "view",
    [np.asarray, np.transpose, lambda a: a[::-1, :, ::2].swapaxes(0, 1), lambda a: a[:0], np.max],
)
def test_formulas_take_any_layout_and_leave_it_alone(isa, view):
    a = view(np.random.default_rng(0).random((3, 4, 7)))
    before, angle, other = np.copy(a), np.arccos(a), np.arccos(0.6)
    for found, expected in [
        (bounds.sine_threshold(a), np.sin(angle)),
        (bounds.triangle_factor(a), 1 / np.cos(angle / 2)),
        (bounds.triangle_factor(a, between=False), 1 / np.sin(angle / 2)),
        (bounds.cos_upper_bound(a, 0.6), np.cos(angle - other)),
        (bounds.cos_lower_bound(0.6, a, sine_v=0.8), np.cos(angle + other)),
        (bounds.cos_upper_bound_by_chord(0.6, a), np.cos(angle - other)),
    ]:
        assert type(found) is type(expected)
        assert_allclose(found, expected, rtol=1e-12, atol=ROUNDING, strict=True)
    assert_array_equal(a, before)


def test_table_1():
    exact = [2**0.25, sqrt((1 + sqrt(2)) / 2), sqrt(1 + (2 - sqrt(3)) * (sqrt(3) - sqrt(2)))]
    assert_allclose(bounds.loose_triangle_factor(COSINES), exact, rtol=ROUNDING)
    assert_allclose(exact, [1.1892, 1.09868, 1.0417], atol=5e-5)


def test_table_2():
    exact = [2 / sqrt(3), sqrt(2) * sqrt(2 - sqrt(2)), 2 / sqrt(2 + sqrt(3))]
    assert_allclose(bounds.triangle_factor(COSINES), exact, rtol=ROUNDING)
    assert_allclose(exact, [1.1547, 1.08239, 1.03528], atol=5e-6)


def test_table_3():
    cos = np.array([0, *COSINES])
    w, x = np.tile([1.0, 0], (4, 1)), np.c_[cos, np.sqrt(1 - cos**2)]
    y = Directions(w + x)
    detour = dissim.paired(y, w) + dissim.paired(y, x)
    assert_allclose(dissim.paired(Directions(w), x), [1, sqrt(3) / 2, sqrt(2) / 2, 1 / 2])
    assert_allclose(detour, [sqrt(2), 1, sqrt(2 - sqrt(2)), sqrt(2 - sqrt(3))], rtol=ROUNDING)
    assert_allclose(detour[2:], [0.765367, 0.517638], atol=5e-7)


@pytest.mark.parametrize("cos", [0, 0.3, -0.8, 0.99])
def test_equation_29_is_the_worst_case(cos):
    x = np.array([cos, sqrt(1 - cos**2)])
    angles = np.linspace(0, np.pi, 20_001)
    y = np.c_[np.cos(angles), np.sin(angles)]
    alpha, beta = np.linalg.solve(np.c_[[1, 0], x], y.T)
    factor = bounds.triangle_error([1, 0], y, x).factor
    assert_allclose(factor, abs(alpha) + abs(beta), rtol=1e-12)
    between = factor[alpha * beta * cos >= 0]
    assert between.min() == pytest.approx(1)
    assert between.max() == pytest.approx(bounds.triangle_factor(cos))
    assert factor.max() == pytest.approx(bounds.triangle_factor(cos, between=False))
    assert bounds.triangle_factor(cos) < bounds.loose_triangle_factor(cos)


def test_triangle_error_adds_up(triple):
    w, y, x = triple
    error = bounds.triangle_error(w, y, x)
    expected = dissim.paired(w, y) + dissim.paired(y, x) - dissim.paired(w, x)
    assert_allclose(error.total, expected, atol=1e-12)
    assert_allclose(error.in_plane, (error.factor - 1) * dissim.paired(w, x), atol=1e-12)


@pytest.mark.parametrize("imaginary", [0, 1j])
@pytest.mark.parametrize(("d", "has_matrix"), [(6, True), (19, True), (3, False), (1100, False)])
def test_triangle_error_against_least_squares(isa, d, has_matrix, imaginary):
    rng = np.random.default_rng(1)
    w, y, x = rng.normal(size=(3, d)) + imaginary * rng.normal(size=(3, d))
    root = np.eye(d) + has_matrix * (rng.normal(size=(d, d)) + imaginary * rng.normal(size=(d, d)))
    inner = root.conj().T @ root if has_matrix else None
    flat = np.c_[w, x] @ np.linalg.lstsq(root @ np.c_[w, x], root @ y)[0]

    def detour(via):
        return reference.sine(w, via, inner=inner) + reference.sine(via, x, inner=inner)

    error = bounds.triangle_error(w, Directions([y], inner=inner), x)
    assert_allclose(error.height, reference.sine(y, flat, inner=inner))
    assert_allclose(error.out_of_plane, detour(y) - detour(flat))
    assert_allclose(error.in_plane, detour(flat) - detour(w))


@pytest.mark.parametrize(
    ("y", "x", "expected"),
    [
        ([0, 0, 1], [4, 3, 0], [1.4, 1.4, 0, 1, 1]),
        ([4, 3, 0], [-2, 0, 0], [1.2, 1.2, 0, 0.6, 1]),
        ([1, 3e-9, 0], [1, 1e-9, 0], [4e-9, 0, 4e-9, 0, 5]),
    ],
)
def test_degenerate_triangles(y, x, expected):
    assert_allclose(np.ravel(bounds.triangle_error([1, 0, 0], y, x)), expected, atol=1e-20)


def test_triangles_of_mixed_dtypes_and_in_any_number():
    w, y, x = np.random.default_rng(3).integers(1, 9, (3, 120_000, 3))
    mixed = bounds.triangle_error(w.astype(np.float32), y * 1j, np.asfortranarray(x, float))
    W, Y, X = map(Directions, (w, y, x))
    expected = dissim.paired(W, Y) + dissim.paired(Y, X) - dissim.paired(W, X)
    assert_allclose(mixed.total, expected, atol=1e-12)
    assert np.shape(bounds.triangle_error(w[:0], y[0], x[:0])) == (5, 0)


def test_parallel_vectors_span_no_plane_through_rounding():
    w = np.random.default_rng(2).normal(size=(50, 4))
    assert not bounds.triangle_error(w, [1, 2, 3, 4], w * -0.7).in_plane.any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.sine_threshold(-0.5), "min_cos is not between 0 and 1"),
        (lambda: bounds.sine_upper_bound([0, 2], 0), "sine_v row 1"),
        (lambda: bounds.cos_upper_bound(0, [0, np.nan]), "cos_w row 1"),
        (lambda: bounds.triangle_factor(30), "not a cosine"),
        (lambda: bounds.triangle_error([1, 0], [0, 0], [0, 1]), "y has no direction in row 0"),
        (lambda: bounds.triangle_error(np.eye(2), np.ones((3, 2)), [0, 1]), "number of rows"),
        (lambda: bounds.triangle_error([1, 0], [1, 1], [0, 1, 0]), "x has 3"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
