"""LLVM instructions for CasADi's operations, on one number or on a SIMD vector of them."""

import platform
import struct
from collections.abc import Sequence

import casadi as ca

from .graph import OP_POWER_OF_TWO, Location

_COMPARISONS = {ca.OP_LT: "olt", ca.OP_LE: "ole", ca.OP_EQ: "oeq", ca.OP_NE: "une"}
_INTRINSICS = {
    getattr(ca, f"OP_{name.upper()}"): name for name in ("sqrt", "fabs", "floor", "ceil", "copysign")
}
_LIBM_NAMES = (
    "exp expm1 log log1p pow tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh erf fmod hypot"
)
_LIBM = {getattr(ca, f"OP_{name.upper()}"): name for name in [*_LIBM_NAMES.split(), "remainder"]} | {
    ca.OP_CONSTPOW: "pow"
}
_EXPONENT_BIAS, _FRACTION_BITS = 1023, 52


class InstructionBuilder:
    """One function's body. Methods return the name of the SSA value that they define.

    Loads and stores are volatile, or LLVM would undo the choice of what stays in registers. No fast-math flag
    affects NaN or infinity, which the solver must detect.
    """

    def __init__(self, lanes: int, declarations: set[str]) -> None:
        self._lanes, self._declarations = lanes, declarations
        self._type = self._get_vector_type("double")
        self._lines: list[str] = []

    def get_text(self) -> str:
        return "\n".join(self._lines)

    def load(self, location: Location) -> str:
        return self._emit(
            f"load volatile {self._type}, ptr {self._emit_address(location, self._lanes)}, align 8"
        )

    def load_constant(self, number: float) -> str:
        """A full vector in memory, which an instruction can take as a memory operand."""
        name = f"@{_format_bits(number)}.x{self._lanes}".replace("0x", "number.")
        self._declarations.add(f"{name} = private constant {self._type} {self._format_constant(number)}")
        return self._emit(f"load volatile {self._type}, ptr {name}")

    def broadcast(self, location: Location) -> str:
        scalar = self._emit(f"load volatile double, ptr {self._emit_address(location, 1)}, align 8")
        if self._lanes == 1:
            return scalar
        first = self._emit(f"insertelement {self._type} poison, double {scalar}, i32 0")
        mask = f"{self._get_vector_type('i32')} zeroinitializer"
        return self._emit(f"shufflevector {self._type} {first}, {self._type} poison, {mask}")

    def store(self, value: str, location: Location) -> None:
        address = self._emit_address(location, self._lanes)
        self._lines.append(f"store volatile {self._type} {value}, ptr {address}, align 8")

    def call(self, function: str, *locations: Location) -> None:
        pointers = ", ".join(f"ptr {self._emit_address(location, self._lanes)}" for location in locations)
        self._lines.append(f"call void @{function}({pointers})")

    def begin_loop(self) -> None:
        self._lines += ["br label %loop", "loop:"]

    def repeat_while_any(self, flags: str) -> None:
        """Ends the loop, which repeats if `flags` is positive in any lane."""
        mask = self._emit(f"fcmp ogt {self._type} {flags}, {self._format_constant(0.0)}")
        bits = self._emit(f"bitcast {self._get_vector_type('i1')} {mask} to i{self._lanes}")
        condition = self._emit(f"icmp ne i{self._lanes} {bits}, 0")
        self._lines += [f"br i1 {condition}, label %loop, label %done", "done:"]

    def emit_jump(self) -> None:
        """To the next instruction. After a miss in its op cache, an x86 re-enters it only at a jump."""
        if platform.machine() == "x86_64":
            self._lines.append('call void asm sideeffect "jmp 1f; 1:", ""()')

    def add_term(self, negative: bool, factors: Sequence[str], total: str | None = None) -> str:
        """`total`, plus or minus the product of one or two factors."""
        first = self._emit(f"fneg nsz {self._type} {factors[0]}") if negative else factors[0]
        if len(factors) == 1:
            return self._emit_binary("fadd", total, first) if total else first
        if total:
            return self._call_intrinsic("fmuladd", first, factors[1], total)
        return self._emit_binary("fmul", first, factors[1])

    def apply(self, operation: int, x: str, y: str = "") -> str:
        zero, one = self._format_constant(0.0), self._format_constant(1.0)
        if operation in _COMPARISONS:
            return self._emit_select(_COMPARISONS[operation], x, y, one, zero)
        if operation in _INTRINSICS:
            return self._call_intrinsic(_INTRINSICS[operation], *filter(None, (x, y)))
        if operation in _LIBM:
            return self._call_libm(_LIBM[operation], *filter(None, (x, y)))
        if operation == OP_POWER_OF_TWO:
            return self._emit_power_of_two(x)
        match operation:
            case ca.OP_DIV:
                return self._emit_binary("fdiv", x, y)
            case ca.OP_INV:
                return self._emit_binary("fdiv", one, x)
            case ca.OP_FMIN | ca.OP_FMAX:  # a NaN in x propagates
                return self._emit_select("olt" if operation == ca.OP_FMIN else "ogt", y, x, y, x)
            case ca.OP_SIGN:
                return self._emit_select(
                    "olt", x, zero, self._format_constant(-1), self._emit_select("ogt", x, zero, one, x)
                )
            case ca.OP_IF_ELSE_ZERO:
                return self._emit_select("une", x, zero, y, zero)
            case ca.OP_NOT:
                return self._emit_select("oeq", x, zero, one, zero)
            case ca.OP_AND:
                return self._emit_select("une", x, zero, self._emit_select("une", y, zero, one, zero), zero)
            case ca.OP_OR:
                return self._emit_select("une", x, zero, one, self._emit_select("une", y, zero, one, zero))
        name = next(name for name in dir(ca) if name.startswith("OP_") and getattr(ca, name) == operation)
        raise ValueError(f"CasADi's {name} cannot be compiled; write it with simpler functions")

    def _emit_power_of_two(self, n: str) -> str:
        """Adding 2^52 puts an integer in the lowest bits, from where it is shifted into the exponent."""
        word = self._get_vector_type("i64")
        biased = self._emit_binary("fadd", n, self._format_constant(2.0**_FRACTION_BITS + _EXPONENT_BIAS))
        bits = self._emit(f"bitcast {self._type} {biased} to {word}")
        shifted = self._emit(f"shl {word} {bits}, {self._format_splat('i64', str(_FRACTION_BITS))}")
        return self._emit(f"bitcast {word} {shifted} to {self._type}")

    def _call_libm(self, name: str, *operands: str) -> str:
        self._declarations.add(
            f"declare double @{name}({', '.join('double' for _ in operands)}) memory(none)"
        )

        def call(scalars: Sequence[str]) -> str:
            return self._emit(f"call double @{name}({', '.join(f'double {scalar}' for scalar in scalars)})")

        if self._lanes == 1:
            return call(operands)
        result = "poison"
        for lane in range(self._lanes):
            scalar = call(
                [self._emit(f"extractelement {self._type} {operand}, i32 {lane}") for operand in operands]
            )
            result = self._emit(f"insertelement {self._type} {result}, double {scalar}, i32 {lane}")
        return result

    def _call_intrinsic(self, name: str, *operands: str) -> str:
        function = f"{self._type} @llvm.{name}.{'f64' if self._lanes == 1 else f'v{self._lanes}f64'}"
        self._declarations.add(f"declare {function}({', '.join(self._type for _ in operands)})")
        return self._emit(f"call {function}({', '.join(f'{self._type} {operand}' for operand in operands)})")

    def _emit_select(self, comparison: str, x: str, y: str, if_true: str, if_false: str) -> str:
        condition = self._emit(f"fcmp {comparison} {self._type} {x}, {y}")
        mask_type = self._get_vector_type("i1")
        return self._emit(f"select {mask_type} {condition}, {self._type} {if_true}, {self._type} {if_false}")

    def _emit_binary(self, instruction: str, x: str, y: str) -> str:
        return self._emit(f"{instruction} nsz {self._type} {x}, {y}")

    def _emit_address(self, location: Location, width: int) -> str:
        return self._emit(f"getelementptr inbounds double, ptr %{location[0]}, i64 {location[1] * width}")

    def _format_constant(self, number: float) -> str:
        return self._format_splat("double", _format_bits(number))

    def _format_splat(self, element: str, literal: str) -> str:
        return literal if self._lanes == 1 else f"splat ({element} {literal})"

    def _get_vector_type(self, element: str) -> str:
        return element if self._lanes == 1 else f"<{self._lanes} x {element}>"

    def _emit(self, instruction: str) -> str:
        name = f"%v{len(self._lines)}"
        self._lines.append(f"{name} = {instruction}")
        return name


def _format_bits(number: float) -> str:
    return f"0x{struct.pack('>d', number).hex()}"
