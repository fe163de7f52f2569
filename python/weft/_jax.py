"""Entries under JAX's transformations. XLA lends the call its own buffers, through its foreign-function interface."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from weft._entry import Entry
from weft._errors import ArgumentError, DeviceError
from weft._frameworks import numpy_type
from weft._shapes import output_extents


def _is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


def _shapes_of_outputs(entry: Entry, inputs: Sequence[Any]) -> list[tuple[int, ...]]:
    """A traced float has no value yet, so the entry's conditions wait for the run."""
    return [tuple(map(int, shape)) for shape in output_extents(entry, inputs, min, max)]


def _result_types(entry: Entry, inputs: Sequence[Any]) -> list[Any]:
    for parameter, value in zip(entry._given, inputs, strict=True):
        if parameter.role == "scalar":
            if _is_traced(value) and not parameter.is_float:
                raise ArgumentError(f"'{parameter.name}' may decide a shape, so JAX cannot trace it: make it static")
        elif value.dtype != numpy_type(parameter.type) or value.ndim != len(parameter.shape):
            raise ArgumentError(f"{entry.name}() takes {parameter}, but was given {value.dtype}{list(value.shape)}")
    shapes = _shapes_of_outputs(entry, inputs)
    return [jax.ShapeDtypeStruct(shape, numpy_type(p.type)) for p, shape in zip(entry._outputs, shapes, strict=True)]


def _wait_for(context: Any) -> None:
    """Weft's stream does not follow XLA's by itself."""
    if ctypes.CDLL("libcuda.so.1").cuStreamSynchronize(ctypes.c_void_p(context.stream)) != 0:
        raise DeviceError("XLA's CUDA stream has failed")


def _run(entry: Entry, options: Mapping[str, Any], inputs: Sequence[Any]) -> list[Any]:
    is_lent = [p.role != "scalar" or _is_traced(value) for p, value in zip(entry._given, inputs, strict=True)]
    constants = [None if lent else value for lent, value in zip(is_lent, inputs, strict=True)]

    def callback(context: Any, outputs: Sequence[Any], *buffers: Any) -> None:
        on_host = outputs[0].__dlpack_device__()[0] == 1
        if not on_host:
            _wait_for(context)
        arrays = iter(np.asarray(buffer) if on_host else buffer for buffer in buffers)
        values: list[Any] = [next(arrays) if lent else value for lent, value in zip(is_lent, constants, strict=True)]
        for i, parameter in enumerate(entry._given):
            if parameter.role == "scalar" and is_lent[i]:
                values[i] = (values[i] if on_host else jax.dlpack.from_dlpack(values[i])).item()
        entry(*values, out=[np.asarray(one) if on_host else one for one in outputs], **options)

    call = buffer_callback(callback, _result_types(entry, inputs), vmap_method="sequential")
    return list(call(*(value for lent, value in zip(is_lent, inputs, strict=True) if lent)))


def record_call(entry: Entry, inputs: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """Calls an entry, some of whose inputs JAX is tracing."""
    given = [v if p.role == "scalar" else jax.numpy.asarray(v) for p, v in zip(entry._given, inputs, strict=True)]
    traced = [i for i, value in enumerate(given) if _is_traced(value)]
    fixed = [None if i in traced else value for i, value in enumerate(given)]

    def with_fixed(values: Sequence[Any]) -> list[Any]:
        by_place = dict(zip(traced, values, strict=True))
        return [by_place.get(i, value) for i, value in enumerate(fixed)]

    def call(*values: Any) -> list[Any]:
        return _run(entry, options, with_fixed(values))

    def forward(*marked: Any) -> Any:
        values = [one.value for one in marked]
        outputs = call(*values)
        # The keys of a dictionary are not traced.
        return outputs, (values, outputs, {i: None for i, one in zip(traced, marked, strict=True) if one.perturbed})

    def backward(saved: Any, gradients: Sequence[Any]) -> Any:
        values, outputs, perturbed = saved
        arguments = with_fixed(values) + outputs
        for parameter, output, gradient in zip(entry._outputs, outputs, gradients, strict=True):
            if parameter.is_float:
                is_zero = isinstance(gradient, jax.custom_derivatives.SymbolicZero)
                arguments.append(jax.numpy.zeros_like(output) if is_zero else gradient)
        needs = [i in perturbed and parameter.is_float for i, parameter in enumerate(entry._given)]
        back, places = entry._backward_for(needs)
        results = _run(back, options, arguments)
        found: list[Any] = [None if place is None else results[place] for place in places]
        return tuple(
            None if found[i] is None else found[i].astype(value.dtype).reshape(value.shape)
            for i, value in zip(traced, values, strict=True)
        )

    differentiable = jax.custom_vjp(call)
    differentiable.defvjp(forward, backward, symbolic_zeros=True)
    outputs = differentiable(*(given[i] for i in traced))
    return outputs[0] if len(outputs) == 1 else tuple(outputs)
