"""Entries in PyTorch's autograd. On a GPU a pass may take less time than this code does, so little is done per call."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from weft._entry import Entry


class Recorder:
    """What the calls of one entry share."""

    def __init__(self, entry: Entry, options: Mapping[str, Any]) -> None:
        self.entry = entry
        self.options = options
        self.run = functools.partial(_on_device, entry, options) if options else entry
        self.scalars = [at for at, parameter in enumerate(entry._given) if parameter.role == "scalar"]
        self.integers = [at for at, parameter in enumerate(entry._outputs) if not parameter.is_float]
        self.has_one_output = len(entry._outputs) == 1
        # By what autograd needs: the backward entry, and the place among its outputs of each gradient.
        self.backwards: dict[tuple[bool, ...], tuple[Callable[..., Any], list[int | None]]] = {}

    def add_backward(self, needs: tuple[bool, ...]) -> tuple[Callable[..., Any], list[int | None]]:
        backward, places = self.entry._backward_for(needs[1:])
        run = functools.partial(_on_device, backward, self.options) if self.options else backward
        return self.backwards.setdefault(needs, (run, [None, *places]))


def _on_device(entry: Entry, options: Mapping[str, Any], *arguments: Any) -> Any:
    result = entry(*arguments, **options)
    return tuple(map(torch.as_tensor, result)) if isinstance(result, tuple) else torch.as_tensor(result)


def like_scalar(gradient: Any, tensor: Any) -> Any:
    """A scalar's tensor may have another type, shape or device than its gradient."""
    return gradient.to(tensor).reshape(tensor.shape)


def _pull_back(context: Any, *gradients: Any) -> Any:
    recorder, needs = context.recorder, context.needs_input_grad
    run, places = recorder.backwards.get(needs) or recorder.add_backward(needs)
    arguments = saved = context.saved_tensors
    if recorder.scalars:
        arguments = list(saved)
        for at, number in zip(recorder.scalars, context.numbers, strict=True):
            arguments[at] = number
    if recorder.integers:
        gradients = tuple(given for at, given in enumerate(gradients) if at not in recorder.integers)
    found = run(*arguments, *map(torch.Tensor.contiguous, gradients))
    if type(found) is not tuple:
        found = (found,)
    results = [None if place is None else found[place] for place in places]
    for at in recorder.scalars:
        if needs[at + 1]:
            results[at + 1] = like_scalar(results[at + 1], saved[at])
    return tuple(results)


_pull_back_once = torch.autograd.function.once_differentiable(_pull_back)


class _Recorded(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, recorder: Recorder, *inputs: Any) -> Any:
        context.recorder = recorder
        arguments: Sequence[Any] = inputs
        saved: Sequence[Any] = inputs
        if recorder.scalars:
            arguments, saved = list(inputs), list(inputs)
            for at in recorder.scalars:
                if not isinstance(inputs[at], torch.Tensor):
                    saved[at] = None
                elif inputs[at].numel() == 1 and type(inputs[at]) in (torch.Tensor, torch.nn.Parameter):
                    arguments[at] = inputs[at].item()  # Once for both passes, since it waits for a GPU.
            context.numbers = [arguments[at] for at in recorder.scalars]
        result = recorder.run(*arguments)
        if recorder.has_one_output and not recorder.integers:
            context.save_for_backward(*saved, result)
            return result
        outputs = (result,) if recorder.has_one_output else result
        context.save_for_backward(*saved, *outputs)
        context.mark_non_differentiable(*(outputs[at] for at in recorder.integers))
        return result

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        return (_pull_back_once if torch.is_grad_enabled() else _pull_back)(context, *gradients)


def recording(entry: Entry) -> Callable[..., Any]:
    """Returns what calls an entry on tensors alone, by position and outside `torch.func`."""
    # `Function.apply` adds only what `torch.func` needs.
    return functools.partial(super(torch.autograd.Function, _Recorded).apply, Recorder(entry, {}))


def record_call(entry: Entry, inputs: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """Calls an entry, some of whose inputs require gradients."""
    tensors = [v if p.role == "scalar" else torch.as_tensor(v) for p, v in zip(entry._given, inputs, strict=True)]
    return _Recorded.apply(Recorder(entry, options or {"device": None}), *tensors)
