"""Running a model file on a device. The processor takes its 8-bit graph, and accelerators one of floats."""

import numpy as np
import onnxruntime

from cellweave.errors import InputError

DEVICES = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "coreml": "CoreMLExecutionProvider",
    "directml": "DmlExecutionProvider",
    "rocm": "MIGraphXExecutionProvider",
}


def check_device(device: str) -> None:
    present = [
        name for name, provider in DEVICES.items() if provider in onnxruntime.get_available_providers()
    ]
    if device not in present:
        cure = (
            "Install the build of onnxruntime for it"
            if device in DEVICES
            else f"Name one of {', '.join(DEVICES)}"
        )
        raise InputError(f"There is no device {device!r} here, only: {', '.join(present)}. {cure}.")


def open_session(data: bytes, device: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # Our threads share out whole planes, which scales better than threads inside one layer.
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    graph = data if device == "cpu" else float_graph(data)
    return onnxruntime.InferenceSession(graph, options, [DEVICES[device]], enable_fallback=False)


def check_placement(session: onnxruntime.InferenceSession, device: str) -> None:
    """Refuse a session whose convolutions are not on the device, since onnxruntime falls back in silence."""
    used = {
        part.ep_name
        for part in session.get_provider_graph_assignment_info()
        if any("Conv" in node.op_type for node in part.get_nodes())
    }
    if used - {DEVICES[device]} or DEVICES[device] not in session.get_providers():
        raise InputError(
            f"The device {device!r} did not take the network. Check its driver, or use --device cpu."
        )


def float_graph(data: bytes) -> bytes:
    """Return the same network with constant float weights, which CoreML needs to take a convolution."""
    import onnx
    from onnx import helper, numpy_helper

    model = onnx.load_from_string(data)
    values = {item.name: numpy_helper.to_array(item) for item in model.graph.initializer}
    makers = {node.output[0]: node for node in model.graph.node}
    nodes: list[onnx.NodeProto] = []
    for node in model.graph.node:
        source, name = node.input[0], node.output[0]
        maker = makers.get(source)
        if node.op_type == "DequantizeLinear" and source in values:
            values[name] = (values[source].T * values[node.input[1]]).T.astype(np.float32)
        elif node.op_type == "DequantizeLinear" and maker and maker.op_type == "QuantizeLinear":
            # Rounding to a byte also clips, and that stands in for ReLU.
            low, high = (np.array([0, 255], np.float32) - values[node.input[2]]) * values[node.input[1]]
            limits = {f"{name}.low": low, f"{name}.high": high}
            values |= limits
            nodes.remove(maker)
            nodes.append(helper.make_node("Clip", [maker.input[0], *limits], [name]))
        else:
            nodes.append(node)
    used = sorted({name for node in nodes for name in node.input} & values.keys())
    constants = [numpy_helper.from_array(np.asarray(values[name]), name) for name in used]
    model.graph.CopyFrom(
        helper.make_graph(nodes, "cellweave", model.graph.input, model.graph.output, constants)
    )
    return model.SerializeToString()
