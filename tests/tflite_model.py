"""Writes small quantised TFLite models, and runs them on TFLite's reference kernels."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

# These have a single kernel, which the list of reference kernels leaves out.
ONE_KERNEL = {getattr(schema.BuiltinOperator, name) for name in ("BROADCAST_TO", "CEIL", "ELU", "ROUND")}


def table(kind, /, **fields):
    made = getattr(schema, f"{kind}T")()
    assert fields.keys() <= vars(made).keys()
    vars(made).update(fields)
    return made


@dataclass(frozen=True)
class Tensor:
    index: int
    shape: tuple
    dtype: np.dtype
    scale: float
    zero_point: int


class Model:
    """A graph under construction. Operators, options and their fields go by their names in TFLite's schema."""

    def __init__(self):
        self.graph = table("SubGraph", tensors=[], inputs=[], outputs=[], operators=[], name="main")
        self.model = table("Model", version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[table("Buffer")])
        self.inputs = []

    def tensor(self, shape, dtype, scale=None, zero_point=0, axis=0, buffer=0):
        """`scale` is None, a number, or one for each position along `axis`."""
        index, dtype = len(self.graph.tensors), np.dtype(dtype)
        kind = getattr(schema.TensorType, dtype.name.upper())
        tensor = table("Tensor", shape=list(shape), type=kind, buffer=buffer, name=f"t{index}")
        if scale is not None:
            scales = np.atleast_1d(scale).astype(np.float32)
            tensor.quantization = table(
                "QuantizationParameters", scale=scales, zeroPoint=[zero_point] * len(scales), quantizedDimension=axis
            )
        self.graph.tensors.append(tensor)
        return Tensor(index, tuple(shape), dtype, scale, zero_point)

    def input(self, shape, dtype, scale=None, zero_point=0):
        self.inputs.append(self.tensor(shape, dtype, scale, zero_point))
        self.graph.inputs.append(self.inputs[-1].index)
        return self.inputs[-1]

    def constant(self, values, scale=None, zero_point=0, axis=0):
        """Python's integers become 32-bit ones."""
        values = values if isinstance(values, np.ndarray) else np.array(values, np.int32)
        self.model.buffers.append(table("Buffer", data=np.frombuffer(values.tobytes(), np.uint8)))
        return self.tensor(values.shape, values.dtype, scale, zero_point, axis, len(self.model.buffers) - 1)

    def apply(self, operator, inputs, output, options=None, **fields):
        """Adds `output = operator(*inputs)`, and returns `output`."""
        code = getattr(schema.BuiltinOperator, operator)
        self.model.operatorCodes.append(table("OperatorCode", deprecatedBuiltinCode=min(code, 127), builtinCode=code))
        node = table(
            "Operator",
            opcodeIndex=len(self.graph.operators),
            inputs=[tensor.index for tensor in inputs],
            outputs=[output.index],
        )
        if options:
            node.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            node.builtinOptions = table(f"{options}Options", **fields)
        self.graph.operators.append(node)
        return output

    def finish(self, *outputs):
        """The bytes of the .tflite file."""
        self.graph.outputs = [tensor.index for tensor in outputs]
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def interpret(model, inputs, **options):
    flat = schema.Model.GetRootAs(model)
    codes = {flat.OperatorCodes(i).BuiltinCode() for i in range(flat.OperatorCodesLength())}
    kernels = (
        OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        if codes and codes <= ONE_KERNEL
        else OpResolverType.BUILTIN_REF
    )
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=kernels, **options)
    interpreter.allocate_tensors()
    for details, values in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], values)
    interpreter.invoke()
    return interpreter


def reference(model, inputs):
    """The outputs of a .tflite file's bytes. The default kernels round differently, so they are no oracle."""
    interpreter = interpret(model, inputs)
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


def references(model, runs):
    """The outputs of each of several runs, with the model's state kept between them."""
    interpreter = interpret(model, runs[0])
    interpreter.reset_all_variables()
    results = []
    for inputs in runs:
        for details, values in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(details["index"], values)
        interpreter.invoke()
        results.append([interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()])
    return results


def last_operand(model, inputs):
    """What goes into the model's last operator."""
    graph = schema.Model.GetRootAs(model).Subgraphs(0)
    index = graph.Operators(graph.OperatorsLength() - 1).Inputs(0)
    return interpret(model, inputs, experimental_preserve_all_tensors=True).get_tensor(index)
