"""The fused engine's numbers, under Triton's interpreter and on a GPU."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

pytest.importorskip("triton", reason="needs Triton, from the `fused` extra")

from tests.engines.fused import checks, interpreter

WIDE = {"architecture": "3x512", "rows": 512, "inputs": 20, "particles": 10}


@pytest.fixture(scope="module")
def interpreted():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), interpreter.start) as pool:
        yield lambda check, *arguments: pool.submit(check, "cpu", *arguments).result()


@pytest.fixture(
    params=[
        pytest.param("interpreter", marks=[pytest.mark.triton, pytest.mark.slow]),
        pytest.param("cuda", marks=pytest.mark.gpu),
    ]
)
def run(request):
    if request.param == "interpreter":
        return request.getfixturevalue("interpreted")
    return lambda check, *arguments: check("cuda", *arguments)


@pytest.mark.parametrize(
    "settings",
    [
        {"architecture": "linear", "inputs": 70, "sigma": 0.7},
        {"architecture": "linear", "inputs": 1, "rows": 1100},  # more parts than `update` takes
        {"architecture": "1x16", "inputs": 15, "protocol": "blundell"},
        {"architecture": "5-70-3", "sigma": 0.2, "protocol": "standard", "rows": 43},
    ],
    ids=str,
)
def test_a_step_has_autograds_loss_and_gradients(run, settings):
    run(checks.gradients, settings)


def test_so_it_has_with_the_tiles_of_a_wide_network(run):
    """On a pretend GPU of four programs, tiles are tall and the rows' shares uneven."""
    run(checks.gradients, {"architecture": "128-17", "rows": 100}, 4)


def test_tf32_changes_them_little(run):
    run(checks.gradients, {"architecture": "3x24", "rows": 40}, None, True)


def test_products_of_whole_numbers_are_exact(run):
    run(checks.exact_products, {"architecture": "40-37", "rows": 40})


def test_the_forward_pass_has_the_right_values(run):
    run(checks.forward_pass)


def test_noise_is_normal_and_new_for_each_unit_row_layer_batch_epoch_and_seed(run):
    run(checks.noise)


@pytest.mark.parametrize(
    "settings",
    [
        {"architecture": "linear", "protocol": "standard"},
        {"architecture": "1x8", "sigma": 0.7, "protocol": "blundell"},
        {"architecture": "3x8"},
    ],
    ids=str,
)
def test_a_short_fit_follows_the_torch_engine(run, settings):
    run(checks.short_fit, settings, 2)


def test_a_resumed_run_equals_an_uninterrupted_one(run):
    run(checks.resumption, {"architecture": "2x8", "batch_size": 30})


def test_mfvi_fits_predicts_and_reports_divergence(run):
    run(checks.whole_method)


@pytest.mark.triton
@pytest.mark.slow
def test_the_interpreter_notices_stray_and_racing_writes(interpreted):
    interpreted(checks.watchfulness)


@pytest.mark.gpu
def test_the_widest_network_of_the_thesis():
    checks.exact_products("cuda", WIDE)
    checks.gradients("cuda", WIDE)
    checks.resumption("cuda", WIDE | {"rows": 2000, "batch_size": 512})
