"""An exact rewrite of CAM++'s ONNX graph, which removes two thirds of its nodes.

Each of its 52 layers averages its input over segments of 100 frames, repeats the averages for every frame, adds the
overall mean, and passes the sum through a gate of pointwise layers. The exporter spends twenty nodes of shape
arithmetic on each repetition. The rewrite pools with one matrix product, runs the gate once per segment, and repeats
its output with another product.
"""

from collections import defaultdict
from dataclasses import dataclass

import onnx
import onnx.compose
import onnx.parser
from onnx import GraphProto, NodeProto
from onnx.helper import get_node_attr_value, make_node

GATE_OPERATORS = ("Conv", "Relu", "Conv", "Sigmoid")
PREFIX = "segment_pooling/"

# From activations (batch, channels, frames) to the matrices (frames, segments) and (segments, frames).
MATRICES_GRAPH = """
matrices (float[N, C, T] activations) => (float[T, S] pooling, float[S, T] repetition) {{
    zero = Constant<value = int64 {{0}}>()
    one = Constant<value = int64 {{1}}>()
    time_axis = Constant<value = int64 {{2}}>()
    length = Constant<value = int64 {{{segment_length}}}>()
    column_shape = Constant<value = int64[2] {{-1, 1}}>()
    shape = Shape(activations)
    frame_count = Gather(shape, time_axis)
    frames = Range(zero, frame_count, one)
    frame_segments = Div(frames, length)
    frame_starts = Mul(frame_segments, length)
    frame_starts_column = Reshape(frame_starts, column_shape)
    starts = Range(zero, frame_count, length)
    is_member = Equal(frame_starts_column, starts)
    membership = Cast<to = 1>(is_member)
    remaining_counts = Sub(frame_count, starts)
    counts = Min(remaining_counts, length)
    float_counts = Cast<to = 1>(counts)
    segment_mean = Div(membership, float_counts)
    float_frame_count = Cast<to = 1>(frame_count)
    overall_mean = Reciprocal(float_frame_count)
    pooling = Add(segment_mean, overall_mean)
    repetition = Transpose(membership)
}}
"""


@dataclass(frozen=True, slots=True)
class _Layer:
    """One layer's pooling: `addition` sums the two means of `activations`, and feeds the nodes of `gate`."""

    activations: str
    segment_length: int
    addition: NodeProto
    gate: list[NodeProto]


def _find_layers(graph: GraphProto) -> list[_Layer]:
    producers = {output: node for node in graph.node for output in node.output}
    consumers = defaultdict[str, list[NodeProto]](list)
    for node in graph.node:
        for name in node.input:
            consumers[name].append(node)
    layers = []
    for addition in (node for node in graph.node if node.op_type == "Add"):
        mean, pool = map(producers.get, addition.input)
        if not mean or mean.op_type != "ReduceMean":
            continue
        while pool and pool.op_type in ("Slice", "Reshape", "Expand", "Unsqueeze"):
            pool = producers.get(pool.input[0])
        chain = [addition]
        while len(chain) <= len(GATE_OPERATORS) and len(following := consumers[chain[-1].output[0]]) == 1:
            chain += following
        if pool and pool.op_type == "AveragePool" and tuple(node.op_type for node in chain[1:]) == GATE_OPERATORS:
            layers.append(_Layer(mean.input[0], get_node_attr_value(pool, "kernel_shape")[0], addition, chain[1:]))
    return layers


def _create_matrix_nodes(layer: _Layer) -> list[NodeProto]:
    matrices = onnx.parser.parse_graph(MATRICES_GRAPH.format(segment_length=layer.segment_length))
    nodes = onnx.compose.add_prefix_graph(matrices, PREFIX).node
    return [make_node("Identity", [layer.activations], [f"{PREFIX}activations"]), *nodes]


def _select_live_nodes(nodes: list[NodeProto], outputs: set[str]) -> list[NodeProto]:
    """Returns those of the topologically sorted `nodes` on which `outputs` depend."""
    live_nodes = []
    for node in reversed(nodes):
        if outputs.intersection(node.output):
            live_nodes.append(node)
            outputs.update(node.input)
    return live_nodes[::-1]


def rewrite_segment_pooling(graph: GraphProto) -> set[str]:
    """Rewrites `graph` in place, and returns the outputs of the gates' nodes. Any other graph keeps its meaning."""
    layers = _find_layers(graph)
    replacements: dict[str, list[NodeProto]] = {}  # by the output of the replaced node
    for layer in layers:
        pooled, gate_output = layer.addition.output[0], layer.gate[-1].output[0]
        replacements[pooled] = [] if replacements else _create_matrix_nodes(layer)
        replacements[pooled].append(make_node("MatMul", [layer.activations, f"{PREFIX}pooling"], [pooled]))
        replacements[gate_output] = [
            make_node("Sigmoid", layer.gate[-1].input, [PREFIX + gate_output]),
            make_node("MatMul", [PREFIX + gate_output, f"{PREFIX}repetition"], [gate_output]),
        ]
    nodes = [new_node for node in graph.node for new_node in replacements.get(node.output[0], [node])]
    rewritten = GraphProto(node=_select_live_nodes(nodes, {output.name for output in graph.output}))
    graph.ClearField("node")
    graph.ClearField("value_info")  # the gates' shapes have changed
    graph.node.extend(rewritten.node)
    return {node.output[0] for layer in layers for node in layer.gate}
