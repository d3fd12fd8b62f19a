"""One evaluation of `gp-ard`'s marginal likelihood and its gradient, against scikit-learn's.

python -m benchmarks.gp_ard

On one thread, with the Matérn 5/2 kernel.
"""

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from threadpoolctl import threadpool_limits

from benchmarks.timing import counting, print_table, race, three_digits
from bnnbench.core.splits import Split
from bnnbench.methods.gp_ard import marginal_loss

SHAPES = ((455, 13), (927, 8), (2000, 16))  # rows and inputs
ROUNDS = 5


def column(count: int, inputs: int) -> list[str]:
    x = np.random.default_rng(0).normal(size=(count, inputs))
    rows, logs = Split(x, np.sin(x[:, 0])), np.zeros(inputs + 2)
    signal = kernels.Matern(np.ones(inputs), nu=2.5) * kernels.ConstantKernel()
    theirs = GaussianProcessRegressor(signal + kernels.WhiteKernel(), optimizer=None).fit(*rows)
    contestants = {
        "ours": counting(lambda: marginal_loss(logs, "matern52", rows)),
        "theirs": counting(lambda: theirs.log_marginal_likelihood(logs, eval_gradient=True)),
    }
    seconds = race(contestants, ROUNDS)
    return [three_digits(1e3 * seconds["ours"]), three_digits(seconds["theirs"] / seconds["ours"])]


def main() -> None:
    with threadpool_limits(1):
        times, ratios = zip(*(column(*shape) for shape in SHAPES), strict=True)
    header = ["rows × inputs", *(f"{count:,} × {inputs}" for count, inputs in SHAPES)]
    print_table(header, {"ms": list(times), "times faster than scikit-learn": list(ratios)})


if __name__ == "__main__":
    main()
