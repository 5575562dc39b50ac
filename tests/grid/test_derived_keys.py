import pytest

import mcengine
from mcengine.errors import UsageError
from mcengine.grid.reading import read_grid
from tests.support.runs import assert_same_bits, run_here

BASE = {"methods": ["lda"], "d": [4, 10, 100], "n": 50, "eta": 0.3, "snr": 1, "repetitions": 2}


def cells_of(**keys):
    cells = read_grid(BASE | keys).experiments[0].cells
    return [cells[index] for index in range(len(cells))]


def test_keys_follow_from_others_in_any_order():
    found = cells_of(n="10 * s / (1 - eta)", s="round(sqrt(d))", snr="3 / sqrt(s)")
    assert [(c.d, c.s, c.n) for c in found] == [(4, 2, 29), (10, 3, 43), (100, 10, 143)]
    assert [c.snr for c in found] == pytest.approx([3 / 2**0.5, 3**0.5, 3 / 10**0.5])


def test_a_derived_cell_is_the_cell_with_those_numbers(tmp_path):
    derived = run_here(BASE | {"d": 10, "n": ["2 * d", "d^2"]}, tmp_path / "derived")
    assert_same_bits(
        derived.path, run_here(BASE | {"d": 10, "n": [20, 100]}, tmp_path / "plain").path
    )
    assert sorted(set(mcengine.load(derived.path).rows().n)) == [20, 100]


def test_expressions_that_meet_give_one_cell():
    found = cells_of(n=["2 * d", "d + 10", 20])
    assert sorted((c.d, c.n) for c in found) == [
        *((4, 8), (4, 14), (4, 20)),
        (10, 20),
        *((100, 20), (100, 110), (100, 200)),
    ]


def test_cells_outside_a_keys_limits_are_skipped_with_a_word():
    grid = read_grid(BASE | {"n": "d - 10"})
    assert len(grid.experiments[0].cells) == 1
    assert "2 cells skipped, since the expression for n leaves 1 to" in grid.notices()[0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"n": "10 * s", "s": "n / 10"}, "circle: (n|s) follows from (s|n), which follows from"),
        ({"n": "n + 1"}, "circle: n follows from n"),
        ({"n": "10 * dd"}, 'n = "10 \\* dd" uses dd, which is not a key here: did you mean d?'),
        ({"n": "10 * signs"}, "uses signs"),
        ({"n": "__import__('os')"}, "n = .* an expression has only"),
        ({"n": "9^9^9^9"}, "no cell is possible: the expression for n leaves"),
        ({"n": "1+" * 500 + "1"}, "longer than"),
        ({"test": {"eta": "1 / d"}}, "test takes numbers or a range for eta"),
        ({"n": "1,000"}, "must be a whole number"),
    ],
)
def test_a_bad_expression_is_named(keys, message):
    with pytest.raises(UsageError, match=message):
        read_grid(BASE | keys)
