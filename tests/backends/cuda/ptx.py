"""Runs the PTX that Triton compiles a kernel to, on host memory.

Triton's interpreter runs the Python source, so it cannot show a fault of the compiler, or a missing barrier.
This follows NVIDIA's manual of the PTX instruction set, as far as these kernels use it. It fails on an access
that is misaligned or outside the arguments, and if a warp reads what another writes with no barrier between.
"""

import ctypes
import itertools
import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch

LANES = np.arange(32)
TYPES = {"f32": np.dtype("f4"), "pred": np.dtype("?")} | {
    f"{kind}{8 * size}": np.dtype(f"{code}{size}")
    for kind, code in zip("sub", "iuu")
    for size in (1, 2, 4, 8)
}
ARITHMETIC = {
    "mov": lambda a: a,
    "neg": np.negative,
    "abs": np.abs,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "mad": lambda a, b, c: a * b + c,
    "fma": lambda a, b, c: (a.astype(float) * b + c).astype(a.dtype),
    "div": lambda a, b: a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b,
    "rem": np.fmod,
    "sqrt": np.sqrt,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "min": lambda *values: np.fmin.reduce(values),  # these two ignore NaN, unless marked .NaN
    "max": lambda *values: np.fmax.reduce(values),
    "not": np.invert,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,
    "shr": np.right_shift,
}


class Instruction(NamedTuple):
    guard: str | None  # a predicate, perhaps after a "!"
    name: str
    options: list[str]  # the last is mostly the operands' type
    operands: list[str]


def run(compiled, grid, arguments):
    """Launch a compiled kernel. Its warps take turns, each running up to the next barrier."""
    code, labels = parse(compiled.asm["ptx"])
    kinds = compiled.src.signature.values()
    parameters = [as_bits(each) for each, kind in zip(arguments, kinds) if kind != "constexpr"]
    tensors = dict(memory_of(each) for each in arguments if torch.is_tensor(each))
    for place in itertools.product(*map(range, (*grid, 1)[:2])):
        memory = {"global": tensors, "shared": {0: np.full(compiled.metadata.shared, 255, np.uint8)}}
        warps = [Warp(number, place, parameters, memory) for number in range(compiled.metadata.num_warps)]
        with np.errstate(all="ignore"):
            for barriers in zip(*(warp.run(code, labels) for warp in warps), strict=True):
                assert len(set(barriers)) == 1, "the warps wait at different barriers"
                for one, other in itertools.permutations(warps, 2):
                    assert not one.touched["st"] & other.touched["ld"], "a barrier is missing"
                for warp in warps:
                    warp.touched.clear()


def parse(ptx):
    """The instructions, and by label the number of each one that is jumped to."""
    body = ptx[ptx.index("{", ptx.index(".entry")) + 1 : ptx.index("// -- End function")]
    body = re.sub(r"//.*|^\s*\.(loc|reg|pragma).*", "", body, flags=re.MULTILINE)
    code, labels = [], {}
    for statement in re.sub(r"(\$\w+:)", r"\1;", body).split(";"):
        statement = statement.lstrip("{} \t\n")
        if statement.endswith(":"):
            labels[statement[:-1]] = len(code)
        elif statement:
            guard, name, rest = re.match(r"(?:@(\S+)\s+)?(\S+)(.*)", statement, re.DOTALL).groups()
            name, *options = name.split(".")
            code.append(Instruction(guard, name, options, re.findall(r"\{.*?\}|\[.*?\]|[^,\s]+", rest)))
    return code, labels


def as_bits(argument):
    if torch.is_tensor(argument):
        return argument.data_ptr()
    return int(np.float32(argument).view("u4")) if isinstance(argument, float) else argument


def memory_of(tensor):
    """The address and the bytes of its storage."""
    address, size = tensor.untyped_storage().data_ptr(), tensor.untyped_storage().nbytes()
    return address, np.frombuffer((ctypes.c_char * size).from_address(address), np.uint8)


def names_in(operand):
    return re.findall(r"[^{},\s]+", operand)


class Warp:
    """A register is 32 lanes of 64 bits."""

    def __init__(self, number, place, parameters, memory):
        self.parameters, self.memory = parameters, memory
        self.touched = defaultdict(set)  # the addresses that it has loaded and stored since the last barrier
        self.registers = defaultdict(lambda: np.full(32, 2**64 - 1, "u8"))  # NaN until it is set
        known = {"%tid.x": 32 * number + LANES, "%ctaid.x": place[0], "%ctaid.y": place[1], "global_smem": 0}
        self.registers |= {name: np.full(32, value, "u8") for name, value in known.items()}

    def run(self, code, labels):
        """Pauses at each barrier and at the end. Where lanes part, those that are behind go first."""
        counters = np.zeros(32, int)
        while True:
            guard, name, options, operands = code[counter := counters.min()]
            self.active = counters == counter
            counters += self.active
            if guard:
                self.active &= self.get(guard.lstrip("!"), "pred") != guard.startswith("!")
            if name == "bra":
                counters[self.active] = labels[operands[0]]
            elif name in ("bar", "ret"):
                assert self.active.all()
                if "warp" not in options:
                    yield counter
                if name == "ret":
                    return
            elif self.active.any():
                getattr(self, f"_{name}", self._arithmetic)(name, options, *operands)

    def get(self, operand, kind):
        if operand[0] in "-0123456789" and operand not in self.registers:
            number = int(operand[2:], 16) if operand.startswith("0f") else int(operand.rstrip("U"), 0)
            self.registers[operand] = np.full(32, number % 2**64, "u8")
        bits = self.registers[operand]
        return bits != 0 if kind == "pred" else bits.astype(f"u{TYPES[kind].itemsize}").view(TYPES[kind])

    def put(self, register, values):
        bits = values.view("u4") if values.dtype.kind == "f" else values
        self.registers[register] = np.where(self.active, bits.astype("u8"), self.registers[register])

    def _arithmetic(self, name, options, target, *sources):
        kind, _, pair = options[-1].partition("x")  # such as f32x2: two values in one register
        if name not in ARITHMETIC or kind not in TYPES:
            raise NotImplementedError(".".join([name, *options]))
        held = f"b{2 * int(kind[1:])}" if pair else kind
        values = [self.get(each, held).view(TYPES[kind]) for each in sources]
        if "wide" in options:
            wide = f"{kind[0]}{2 * int(kind[1:])}"
            values = [each.astype(TYPES[wide]) for each in values[:2]]
            values += [self.get(each, wide) for each in sources[2:]]
        if "hi" in options:
            result = (values[0].astype(object) * values[1].astype(object) >> int(kind[1:])).astype(
                TYPES[kind]
            )
        else:
            result = ARITHMETIC[name](*values)
        if "NaN" in options:
            result[np.isnan(values).any(0)] = np.nan
        self.put(target, result.view(TYPES[held]) if pair else result)

    def _mov(self, name, options, target, source):
        """With braces, it splits a register into parts or joins it from them."""
        if "{" not in target + source:
            return self._arithmetic(name, options, target, source)
        parts = names_in(target if "{" in target else source)
        part = f"b{int(options[-1][1:]) // len(parts)}"
        if "{" in source:
            joined = np.stack([self.get(each, part) for each in parts], 1)
            return self.put(target, joined.view(TYPES[options[-1]])[:, 0])
        for register, values in zip(parts, self.get(source, options[-1])[:, None].view(TYPES[part]).T):
            self.put(register, values)

    def _cvt(self, name, options, target, source):
        wanted, values = TYPES[options[-2]], self.get(source, options[-1])
        if "rzi" in options:
            values = np.nan_to_num(values.astype(float)).clip(np.iinfo(wanted).min, np.iinfo(wanted).max)
        self.put(target, values.astype(wanted))

    def _setp(self, name, options, target, *sources):
        """With a NaN, a comparison such as lt is false, and ltu is true."""
        comparison, kind = options
        a, b = (self.get(each, kind) for each in sources)
        if comparison in ("nan", "num"):
            return self.put(target, (np.isnan(a) | np.isnan(b)) == (comparison == "nan"))
        ordinary = getattr(a, f"__{comparison[:2]}__")(b)
        self.put(target, np.where(np.isnan(a) | np.isnan(b), comparison.endswith("u"), ordinary))

    def _selp(self, name, options, target, a, b, choice):
        self.put(target, np.where(self.get(choice, "pred"), self.get(a, options[0]), self.get(b, options[0])))

    def _bfe(self, name, options, target, source, first, length):
        values, bits = self.get(source, options[0]), int(options[0][1:])
        self.put(target, values << (bits - int(first) - int(length)) >> (bits - int(length)))

    def _shfl(self, name, options, target, source, lane, last, members):
        assert self.active.all() and last == "31"
        lanes = self.get(lane, "u32") % 32
        self.put(target, self.get(source, "b32")[{"idx": lanes, "bfly": lanes ^ LANES}[options[1]]])

    def _ld(self, name, options, target, address):
        if options[0] == "param":
            number = int(address.strip("[]").rpartition("_")[2])
            return self.put(target, self.get(str(self.parameters[number]), options[-1]))
        self._access("ld", options[0], self._addresses(address), names_in(target), options[-1])

    def _st(self, name, options, address, source):
        self._access("st", options[0], self._addresses(address), names_in(source), options[-1])

    def _stmatrix(self, name, options, address, registers):
        """Each register is a matrix of eight rows. Eight lanes say where these lie, and four hold each."""
        if "trans" in options:
            raise NotImplementedError(f"{name}.trans")
        for number, register in enumerate(names_in(registers)):
            addresses = self._addresses(address)[8 * number + LANES // 4] + 4 * (LANES % 4)
            self._access(name[:2], "shared", addresses, [register], "b32")

    def _ldmatrix(self, name, options, registers, address):
        self._stmatrix(name, options, address, registers)

    def _addresses(self, operand):
        base, _, offset = operand.strip("[]").replace(" ", "").partition("+")
        return self.get(base, "s64") + int(offset or 0)

    def _access(self, direction, space, addresses, registers, kind):
        space, size = space.partition(":")[0], TYPES[kind].itemsize * len(registers)
        addresses = addresses[self.active] % 2**32 if space == "shared" else addresses[self.active]
        start = max((each for each in self.memory[space] if each <= addresses.min()), default=None)
        assert start is not None and addresses.max() + size <= start + len(self.memory[space][start]), "stray"
        assert not (addresses % size).any(), "misaligned"
        memory, index = self.memory[space][start], addresses[:, None] - start + np.arange(size)
        self.touched[direction].update((start + index[:, ::4]).ravel().tolist())
        values = np.stack([self.get(each, kind) for each in registers], 1)
        if direction == "st":
            memory[index] = values[self.active].view(np.uint8)
        else:
            values[self.active] = memory[index].view(TYPES[kind])
            for register, column in zip(registers, values.T):
                self.put(register, column)
