"""From PyTorch code to one ONNX graph, with subroutines and loops.

torch's exporter unrolls everything, and takes seconds for each stage. Here a subroutine is traced once,
however often it is called, and stands in its caller's trace as one node until the graphs are joined.
"""

import logging
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import onnx_ir as ir
import torch
from onnx_ir.passes import common as passes
from onnxscript import opset18 as op
from onnxscript.optimizer import fold_constants
from torch import Tensor, nn
from torch.export import Dim
from torch.utils import _pytree as pytree

from torchaam.ops.garbage import without_collection
from torchaam.ops.images import PackedImages
from torchaam.ops.maps import MappedImages
from torchaam.ops.one_image import OneImage

_DOMAIN = "torchaam"
_ANY_LENGTH = 3  # an example's, on a free axis: torch would take 0 and 1 for fixed

for _images in PackedImages, MappedImages, OneImage:
    torch.export.register_dataclass(_images)


class _Subroutine(NamedTuple):
    name: str
    function: Callable[..., Any]
    structure: pytree.TreeSpec  # of its arguments
    examples: list[tuple[list[int | None], torch.dtype]]  # each tensor's shape, with None for a free axis


class Tracer:
    """Arguments and results may be tensors, or tuples, dicts and images that hold them."""

    def __init__(self) -> None:
        self._subroutines: dict[Hashable, _Subroutine] = {}

    def call(self, key: Hashable, function: Callable[..., Any], fixed: Any, batched: Any, like: Any) -> Any:
        """`function(fixed, *batched)`, whose results have the shapes and types of `like`.

        Calls with one `key` share the first one's trace, in which only `batched` tensors may vary in length.
        """
        weights, rows = pytree.tree_leaves(fixed), pytree.tree_leaves(batched)
        free = [[None, *_fixed_sides(each)[1:]] if each.ndim else [] for each in rows]
        name = self._named(key, function, (fixed, *batched), [*map(_fixed_sides, weights), *free])
        return _node(name, [*weights, *rows], like, {})

    def fold(
        self, function: Callable[..., Any], rows: Tensor, state: Any, *fixed: Any, stops: bool = False
    ) -> Any:
        """`state = function(row, state, *fixed)` for each of the `rows`, of which there may be none.

        With `stops`, the function returns whether to go on, and then the state.
        """
        arguments = (rows.new_zeros(rows.shape[1:]), state, *fixed)
        tensors = pytree.tree_leaves(arguments)
        name = self._named(function, function, arguments, [*map(_fixed_sides, tensors)])
        return _node("Fold", [rows, *tensors[1:]], state, {"body": name, "stops": int(stops)})

    def model(
        self,
        function: Callable[..., Any],
        inputs: dict[str, Tensor],
        free_axes: Sequence[dict[int, str]],  # of each input, with their names
        outputs: Sequence[str],
    ) -> ir.Model:
        with _quick_and_quiet():
            model = _traced(
                function, [*inputs.values()], free_axes, input_names=[*inputs], output_names=outputs
            )
            while len(model.functions) < len(self._subroutines):  # tracing one may add more
                traced = _function(list(self._subroutines.values())[len(model.functions)])
                model.functions[traced.identifier()] = traced
        _join(model)
        return model

    def _named(self, key: Hashable, function: Callable[..., Any], arguments: Any, shapes: list[Any]) -> str:
        tensors, structure = pytree.tree_flatten(arguments)
        examples = [(shape, tensor.dtype) for shape, tensor in zip(shapes, tensors)]
        new = _Subroutine(f"Subroutine{len(self._subroutines)}", function, structure, examples)
        return self._subroutines.setdefault((key, str(examples)), new).name


class _Module(nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self._function = [function]  # in a list, so that a module's tensors count only where they are used

    def forward(self, tensors: list[Tensor]) -> list[Tensor]:
        return pytree.tree_leaves(self._function[0](*tensors))


def _fixed_sides(tensor: Tensor) -> list[int | None]:
    return [side if isinstance(side, int) else None for side in tensor.shape]


def _node(name: str, inputs: list[Tensor], like: Any, attributes: dict[str, Any]) -> Any:
    results, structure = pytree.tree_flatten(like)
    dtypes, shapes = [each.dtype for each in results], [each.shape for each in results]
    outputs = torch.onnx.ops.symbolic_multi_out(
        f"{_DOMAIN}::{name}", inputs, attributes, dtypes=dtypes, shapes=shapes, version=1
    )
    return pytree.tree_unflatten(list(outputs), structure)


def _traced(
    function: Callable[..., Any], examples: list[Tensor], free: Sequence[Any], **names: Any
) -> ir.Model:
    program = torch.onnx.export(
        _Module(function).eval(),
        (examples,),
        dynamic_shapes=(list(free),),
        custom_translation_table={torch.ops.aten._cdist_forward.default: _distances},
        dynamo=True,
        optimize=False,
        verbose=False,
        **names,
    )
    assert program is not None
    # The exporter's own `optimize` drops a divisor's tiny guard as if it were 0, so blank areas give NaN.
    model = program.model
    passes.CommonSubexpressionEliminationPass()(model)
    fold_constants(model, onnx_shape_inference=True)
    passes.RemoveUnusedNodesPass()(model)
    passes.CommonSubexpressionEliminationPass()(model)
    return model


def _distances(first: Any, second: Any, *_: Any) -> Any:  # (N, A, D), (N, B, D) -> (N, A, B)
    """Euclidean `torch.cdist`, which the exporter lacks. Abs, unlike a clamp, keeps NaN in every runtime."""
    second = op.Transpose(second, perm=[0, 2, 1])
    axes: Any = [2], [1]
    squares = op.Add(op.ReduceSumSquare(first, axes[0]), op.ReduceSumSquare(second, axes[1]))
    return op.Sqrt(op.Abs(op.Sub(squares, op.MatMul(op.Add(first, first), second))))


def _function(subroutine: _Subroutine) -> ir.Function:
    name, function, structure, examples = subroutine
    tensors = [
        torch.zeros([_ANY_LENGTH if side is None else side for side in shape], dtype=dtype)
        for shape, dtype in examples
    ]
    free = [{axis: Dim.DYNAMIC for axis, side in enumerate(shape) if side is None} for shape, _ in examples]
    graph = _traced(lambda *flat: function(*pytree.tree_unflatten(flat, structure)), tensors, free).graph
    for value in list(graph.initializers.values()):  # a function can hold none
        constant = ir.node("Constant", [], {"value": value.const_value})
        graph.insert_before(graph[0], constant)
        value.replace_all_uses_with(constant.outputs[0])
    graph.initializers.clear()
    return ir.Function(_DOMAIN, name, graph=graph, attributes=[])


def _join(model: ir.Model) -> None:
    """Put the subroutines where they are called, and keep one copy of each constant."""
    for graph in [model.graph, *(function.graph for function in model.functions.values())]:
        for node in [node for node in graph if node.op_type == "Fold"]:
            _make_loop(graph, node)
    passes.InlinePass()(model)
    for node in model.graph.all_nodes():
        for value in set(node.outputs).difference(model.graph.outputs):
            value.shape = None  # lengths have names, and a runtime would take them as equal in all calls
    model.opset_imports.pop(_DOMAIN, None)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    passes.LiftSubgraphInitializersToMainGraphPass()(model)
    passes.DeduplicateHashedInitializersPass()(model)
    passes.CommonSubexpressionEliminationPass()(model)
    passes.RemoveUnusedNodesPass()(model)
    passes.NameFixPass()(model)
    passes.ClearMetadataAndDocStringPass()(model)  # stack traces, with the paths of this installation


def _make_loop(graph: ir.Graph, fold: ir.Node) -> None:
    """Replace a node of `Tracer.fold` by ONNX's Loop."""
    rows, *others = fold.inputs
    states, stops = len(fold.outputs), fold.attributes.get_int("stops")
    index, going = ir.val("index", ir.DataType.INT64, []), ir.val("going", ir.DataType.BOOL, [])
    before = [ir.Value(type=each.type) for each in fold.outputs]
    row = ir.node("Gather", [rows, index])
    inputs = [*row.outputs, *before, *others[states:]]
    call = ir.node(fold.attributes.get_string("body"), inputs, domain=_DOMAIN, num_outputs=stops + states)
    results = [ir.node("Identity", [each]) for each in [going, *call.outputs][stops:]]
    outputs = [each.outputs[0] for each in results]
    for output, like in zip(outputs, (going, *before)):
        output.type = like.type
    body = ir.Graph([index, going, *before], outputs, nodes=[row, call, *results], name="body")
    length = ir.node("Shape", [rows], {"end": 1})
    count = ir.node("Squeeze", length.outputs)
    begin = ir.node("Constant", [], {"value": ir.tensor(True)})
    loop = ir.node(
        "Loop", [*count.outputs, *begin.outputs, *others[:states]], {"body": body}, num_outputs=states
    )
    ir.convenience.replace_nodes_and_values(
        graph, fold, [fold], [length, count, begin, loop], fold.outputs, loop.outputs
    )


@contextmanager
def _quick_and_quiet() -> Iterator[None]:
    """The exporter's notes are about its internals, and garbage collection only slows it down."""
    logger = logging.getLogger("torch.onnx")
    with ExitStack() as restore, warnings.catch_warnings(action="ignore"), without_collection():
        restore.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)
        yield
