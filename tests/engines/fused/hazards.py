"""A search of Hopper's machine code for writes to registers that a running product still uses.

A `wgmma` (HGMMA) runs on beside later instructions until a wait retires its group. Until then the
PTX ISA leaves it undefined to change its left operand or its sums.
"""

import re
import subprocess
import tempfile

import triton

_LINE = re.compile(r"^(\.L_x_\d+):|^\s+/\*\w+\*/\s+(@\S+)?\s*(\S+) *(.*?) *;", re.MULTILINE)
_WRITE_NO_REGISTER = ("ST", "LDGSTS", "RED", "BAR", "ISETP", "FSETP", "R2UR", "R2P")


def disassembled(cubin):
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.nvdisasm.path, "-c", file.name]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def _registers(operand, count):
    first = re.match(r"R(\d+)", operand)
    return frozenset(range(int(first[1]), int(first[1]) + count) if first else ())


def _written(operation, operands):
    if operation.startswith(_WRITE_NO_REGISTER):
        return frozenset()
    is_quad = re.search(r"\.128|^LDSM.*\.4|^HMMA", operation)
    is_pair = re.search(r"\.64|\.WIDE|^CS2R$|^LDSM.*\.2", operation)
    destination = re.sub(r"^P\w+, ", "", operands)  # a predicate may come before it
    return _registers(destination, 4 if is_quad else 2 if is_pair else 1)


def hazards(assembly):
    """Return the instructions that write such a register, along any path through the branches."""
    lines = _LINE.findall(assembly)
    places = {label: place for place, (label, *_) in enumerate(lines) if label}
    # A state is a place, and the registers of each running group. The last group is still open.
    waiting, seen, found = [(0, (frozenset(),))], set(), set()
    while waiting:
        place, groups = state = waiting.pop()
        if state in seen or place == len(lines):
            continue
        seen.add(state)
        _, condition, operation, operands = lines[place]
        if operation.startswith("HGMMA"):
            sums, left, *_ = operands.split(", ")
            columns = int(operation.split("x")[1])
            groups = (*groups[:-1], groups[-1] | _registers(sums, columns // 2))
            groups = (*groups[:-1], groups[-1] | _registers(left, 4))
            groups += (frozenset(),) * ("gsb0" in operands)
            if len(groups) > 8:  # so that a loop without a wait has few states
                groups = (groups[0] | groups[1], *groups[2:])
        elif operation.startswith("WARPGROUP.DEPBAR") and not condition:
            groups = groups[-1 - int(operands.split(", ")[1], 16) :]
        elif operation.startswith("BRA"):
            waiting.append((places[re.search(r"\.L_x_\d+", operands)[0]], groups))
        elif any(_written(operation, operands) & group for group in groups):
            found.add(place)
        is_end = operation in ("BRA", "EXIT") and not condition and "," not in operands
        if not is_end:
            waiting.append((place + 1, groups))
    return [" ".join(lines[place][2:]) for place in sorted(found)]
