import numpy as np
import pytest
from scipy import stats

from bnnbench.compiling import special
from tests.engines.compiled.kernels import elementwise


@pytest.mark.parametrize(
    ("function", "pick", "exact", "inputs", "absolute"),
    [
        (special.exp, None, np.exp, np.linspace(-86, 87, 4096), 0),
        (special.log, None, np.log, np.geomspace(1e-30, 1e30, 4096), 1e-7),
        (special.sin_cos, 0, np.sin, np.linspace(-np.pi / 2, np.pi / 2, 4096), 1e-7),
        (special.sin_cos, 1, np.cos, np.linspace(-np.pi / 2, np.pi / 2, 4096), 1e-6),
        (special.normal_tail, 0, stats.norm.pdf, np.linspace(0, 40, 4096), 2e-7),
        (special.normal_tail, 1, stats.norm.sf, np.linspace(0, 40, 4096), 2e-7),
    ],
)
def test_accurate_to_float32(function, pick, exact, inputs, absolute):
    x = inputs.astype(np.float32)
    found = elementwise(function, pick)(x)
    np.testing.assert_allclose(found, exact(x.astype(float)), rtol=1e-6, atol=absolute)
