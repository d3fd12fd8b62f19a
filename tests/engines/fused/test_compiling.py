"""The kernels compile for GPUs that are not here, with the arguments that a run gives them."""

from unittest import mock

import pytest

triton = pytest.importorskip("triton", reason="needs Triton, from the `fused` extra")

from triton.backends.compiler import GPUTarget  # noqa: E402

from bnnbench.core.errors import UserError  # noqa: E402
from bnnbench.engines.fused import engine, hidden  # noqa: E402
from tests.engines.fused.checks import engine_of, problem_of  # noqa: E402
from tests.engines.fused.hazards import disassembled, hazards  # noqa: E402

pytestmark = [pytest.mark.triton, pytest.mark.slow]
# Bytes for a program. sm_80 has 163 KB, but sm_86 and sm_89 take the same path with 99 KB.
SHARED_MEMORY = {80: 99 * 1024, 90: 227 * 1024}


@pytest.fixture(params=SHARED_MEMORY)
def capability(request, monkeypatch):
    driver = mock.Mock()
    driver.get_current_target.return_value = GPUTarget("cuda", request.param, 32)
    driver.get_current_device.return_value = f"pretend sm_{request.param}"
    monkeypatch.setattr(type(triton.runtime.driver), "active", driver)
    monkeypatch.setattr(engine, "_require_gpu", lambda device: None)
    return request.param


def compiled(launch, capability):
    """Compile a launch's kernel, whose products must not race for registers on Hopper."""
    kernel = launch(only_compile=True)
    if capability == 90 and "wgmma" in kernel.asm["ptx"]:
        assembly = disassembled(kernel.asm["cubin"])
        assert not hazards(assembly), launch.kernel.__name__
        # The search must be able to read this version's listing.
        assert hazards(assembly.replace("WARPGROUP.DEPBAR", "NOP"))
    return kernel


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ("PRODUCT; WAIT 0x0; FMUL R8, R1, R1", []),
        ("PRODUCT; FMUL R12, R8, R1; STS [R8], R9; WAIT 0x0", []),
        ("PRODUCT; LDS.64 R7, [R1]; MOV R55, RZ; WAIT 0x0", ["LDS.64 R7, [R1]", "MOV R55, RZ"]),
        ("FMUL R8, R1, R1; PRODUCT; WAIT 0x1", ["FMUL R8, R1, R1"]),  # in the loop's next turn
    ],
)
def test_the_search_for_hazards_follows_waits_and_loops(body, found):
    body = body.replace("PRODUCT", "HGMMA.64x64x8.F32.TF32 R24, R8, gdesc[UR4], R24, gsb0")
    body = body.replace("WAIT", "WARPGROUP.DEPBAR.LE gsb0,") + "; @P0 BRA `(.L_x_0); EXIT"
    assert hazards(".L_x_0:\n" + "".join(f"  /*00*/ {i} ;\n" for i in body.split("; "))) == found


def test_the_widest_step_fits_and_its_products_use_the_tensor_cores(capability):
    problem = problem_of("3x512", rows=512, inputs=20, batch_size=512, particles=10)
    fused = engine_of(problem, "cpu")
    for launch in [*fused.launches, fused.copying()[1]]:
        kernel = compiled(launch, capability)
        assert kernel.asm["cubin"] and kernel.metadata.shared <= SHARED_MEMORY[capability]
        if launch.kernel.__module__ == hidden.__name__ and launch.sizes["fan_in"] > 512:
            ptx = kernel.asm["ptx"]
            assert ("wgmma.mma_async" if capability == 90 else "mma.sync") in ptx
            assert "cp.async.cg" in ptx and "cp.async.ca" not in ptx  # loads of 16 bytes, not 4


@pytest.mark.parametrize(("architecture", "kernels"), [("5-3", "hidden"), ("linear", "output")])
def test_the_smallest_tiles_compile(capability, architecture, kernels):
    launches = engine_of(problem_of(architecture, 0.5), "cpu").launches
    chosen = [launch for launch in launches if launch.kernel.__module__.endswith(kernels)]
    assert all(compiled(launch, capability).asm["cubin"] for launch in [*chosen, launches[-1]])


def test_a_step_too_large_to_index_is_refused_before_it_is_allocated(monkeypatch):
    monkeypatch.setattr(engine, "_require_gpu", lambda device: None)
    with pytest.raises(UserError, match="Lower particles or batch_size"):
        engine_of(problem_of("2x8", particles=10**6), "cpu")


def test_a_job_without_a_gpu_is_told_the_fix():
    with pytest.raises(UserError, match=r"is on the CPU\. Set training.engine to auto"):
        engine_of(problem_of("linear"), "cpu")
