"""A layer's buffers, and how each kernel cuts them into tiles.

The tiles were chosen from the compiler's reports of registers and shared memory, not from timings.
"""

import math

import torch
from triton import cdiv, next_power_of_2

from bnnbench.core.errors import UserError

Tiling = tuple[tuple[int, ...], dict[str, int]]  # a grid, and the kernel's sizes and options

WHOLE_TILES = 128  # every tile's sides divide this
_PROGRAMS = 264  # two for each multiprocessor of an H100
_DEPTH = 16  # of one turn of a product's loop; at 32, Hopper's products wait for registers
_MOST_NUMBERS = 2**31  # kernels index in 32 bits


def padded(size: int) -> int:
    """Round a size up to whole tiles."""
    return cdiv(size, WHOLE_TILES) * WHOLE_TILES


def zeros(device: torch.device, *shape: int) -> torch.Tensor:
    """Allocate a buffer, unless it is too large for the kernels to index."""
    if math.prod(shape) >= _MOST_NUMBERS:
        raise UserError(
            f"training.engine = 'fused' needs a buffer of {math.prod(shape):,} numbers here, and "
            f"its limit is {_MOST_NUMBERS:,}. Lower particles or batch_size, or use `torch`."
        )
    return torch.zeros(shape, device=device)


def _tile(size: int, most: int) -> int:
    """Return a tile's side, which for a product must be at least 16."""
    return min(max(next_power_of_2(size), 16), most)


class LayerBuffers:
    """One layer's buffers and tilings. `fan_in` counts the unit that is always 1."""

    def __init__(
        self, fan_in: int, fan_out: int, rows: int, is_output: bool, device: torch.device
    ) -> None:
        self.fan_in, self.fan_out, self.rows = fan_in, fan_out, rows
        padded_in, padded_out = padded(fan_in), padded(fan_out + 1)
        self._sizes = {"fan_in": fan_in, "fan_out": fan_out}
        self._sizes |= {"padded_in": padded_in, "padded_out": padded_out}
        self.inputs = zeros(device, 2, padded_in, rows)  # the planes of the layer below
        self.inputs[0, fan_in - 1] = 1
        # `by_unit` holds μ's leading part, its remainder and σ². `by_input` holds μ and σ².
        self.by_unit = zeros(device, 3, padded_out, padded_in)
        self.by_input = zeros(device, 2, padded_in, padded_out)
        self.parts = self.for_output()[0][0] if is_output else self.for_weights()[0][2]
        self.partials = zeros(device, self.parts, 2, fan_in, fan_out)

    def _product(self, grid: tuple[int, ...], height: int, **tiles: int) -> Tiling:
        """Four warps hold 64 × 64 of each sum. The cap lets two tall programs share a processor."""
        options = {"num_warps": 8, "maxnreg": 128} if height > 64 else {"num_warps": 4}
        return grid, {"rows": self.rows, "num_stages": 4} | self._sizes | tiles | options

    def _across(self, width: int) -> tuple[tuple[int, int], int, int]:
        """Return a grid over rows and units, and its tiles. Tall ones reread fewer weights."""
        units = _tile(width, 64)
        rows = 128 if self.rows // 128 * cdiv(width, units) >= _PROGRAMS // 2 else 64
        return (self.rows // rows, cdiv(width, units)), rows, units

    def for_forward(self) -> Tiling:
        grid, rows, units = self._across(self.fan_out)
        return self._product(grid, rows, tile_rows=rows, tile_in=_DEPTH, tile_out=units)

    def for_backward(self) -> Tiling:
        grid, rows, units = self._across(self.fan_in - 1)
        return self._product(grid, rows, tile_rows=rows, tile_in=units, tile_out=_DEPTH)

    def for_weights(self) -> Tiling:
        """A layer has too few tiles to fill a GPU, so the rows are shared out as well."""
        into, out = _tile(self.fan_in, 128), _tile(self.fan_out, 64)
        grid = cdiv(self.fan_in, into), cdiv(self.fan_out, out)
        share = padded(cdiv(self.rows, max(_PROGRAMS // math.prod(grid), 1)))
        tiles = {"tile_rows": 2 * _DEPTH, "tile_in": into, "tile_out": out, "share": share}
        return self._product((*grid, cdiv(self.rows, share)), into, **tiles, num_stages=3)

    def for_output(self) -> Tiling:
        """A program takes all the units of its rows, so it takes few rows."""
        tiles = {"rows": self.rows, "tile_rows": 16, "tile_in": _tile(self.fan_in, 64)}
        return (self.rows // 16,), self._sizes | tiles | {"num_warps": 8}

    def for_update(self) -> Tiling:
        """The update kernel's tiling. The more parts a gradient has, the fewer weights a tile."""
        parts, out = min(next_power_of_2(self.parts), 64), min(next_power_of_2(self.fan_out), 16)
        into = min(max(2048 // (parts * out), 4), 16)
        tiles = {"tile_parts": parts, "tile_in": into, "tile_out": out, "num_warps": 4}
        return (cdiv(self.fan_in, into), cdiv(self.fan_out, out)), self._sizes | tiles
