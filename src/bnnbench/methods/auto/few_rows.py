"""`auto`'s plain Gaussian process, which is often its best candidate on a few hundred rows."""

from dataclasses import dataclass

from bnnbench.methods.gp_ard import ArdGaussianProcess, Shape


@dataclass
class SizedGaussianProcess(ArdGaussianProcess):
    """`gp-ard` on at most 1,000 rows. Each prediction's work grows with their number squared."""

    kernel: Shape = "matern32"
    max_rows: int = 1000
    search_rows: int = 500

    reads = ()

    def summary(self) -> dict[str, float]:
        """Leave out what needs no notice, since the stack's weights judge it."""
        return {n: v for n, v in super().summary().items() if n in ("sigma", "sigma_sd")}
