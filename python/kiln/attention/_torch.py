"""Attention as PyTorch's operators, which autograd differentiates and `torch.compile` keeps whole.

A call that needs neither goes straight to the launch, which takes less of the host's time.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._arrays import element_of
from ._backward import run_backward
from ._checks import HALVES, MAX_WIDTH, Checker
from ._forward import run_forward, run_merge, run_probabilities
from ._problem import Appendix, Problem, from_fields, output_forms

_SCHEMA_TYPES = {"Array": "Tensor", "int": "SymInt", "float": "float", "bool": "bool", "str": "str"}


def _parameters(fields: type) -> str:
    def spell(annotation: Any) -> str:
        kind, *none = getattr(annotation, "__forward_arg__", annotation).split(" | ")
        return _SCHEMA_TYPES[kind] + "?" * len(none)

    return ", ".join(f"{spell(kind)} {name}" for name, kind in fields.__annotations__.items())


def _on_device(tensor: Tensor, run: Callable[..., Any], *arguments: Any) -> Any:
    if not tensor.is_cuda or tensor.device.index == torch.cuda.current_device():
        return run(*arguments)
    with torch.cuda.device(tensor.device):
        return run(*arguments)


def _operator(name: str, parameters: str, results: int, mutates: tuple[str, ...] = ()) -> Any:
    schema = f"({parameters}) -> ({', '.join(['Tensor'] * results)})"
    return torch.library.custom_op(f"kiln::{name}", mutates_args=mutates, schema=schema)


def _is_traced(tensor: Tensor) -> bool:
    plain = type(tensor) is Tensor or type(tensor) is torch.nn.Parameter
    return torch.compiler.is_compiling() or not plain or tensor.is_meta


# The forward pass.


def _forward(*fields: Any) -> tuple[Tensor, Tensor]:
    return _on_device(fields[0], run_forward, *from_fields(fields))


def _forward_shapes(*fields: Any) -> tuple[Tensor, Tensor]:
    p, _ = from_fields(fields)
    for field in "qv":
        ranks = ("batch", "tokens", "heads", "head_dim"), ("tokens", "heads", "head_dim")
        Checker(p.names).shape(field, getattr(p, field), *ranks)
    shape, element, lse_shape = output_forms(p)
    out = p.q.new_empty(shape, dtype=torch.bfloat16 if element else None)
    return out, p.q.new_empty(lse_shape, dtype=torch.float32)


_PROBLEM = _parameters(Problem)
_CACHES = _PROBLEM.replace("Tensor k, Tensor v", "Tensor(a!) k, Tensor(b!) v")
_attention = _operator("attention", _PROBLEM, 2)(_forward)
_attention.register_fake(_forward_shapes)
_appending = _operator("append_and_attend", f"{_CACHES}, {_parameters(Appendix)}", 2, ("k", "v"))(
    _forward
)
_appending.register_fake(_forward_shapes)


# The backward pass.


def _as_input(gradient: Tensor) -> Tensor:
    """Autograd hands over any strides, such as the zeros of a sum's gradient."""
    *strides, last = gradient.stride()
    if last == 1 and not gradient.data_ptr() % 16 and all(it and not it % 8 for it in strides):
        return gradient
    return gradient.clone(memory_format=torch.contiguous_format)


def backward(
    out: Tensor, lse: Tensor, d_out: Tensor, d_lse: Tensor | None, *fields: Any
) -> tuple[Tensor, Tensor, Tensor]:
    p = Problem(*fields)
    p = p._replace(deterministic=p.deterministic or torch.are_deterministic_algorithms_enabled())
    d_lse = None if d_lse is None else d_lse.contiguous()
    return _on_device(out, run_backward, p, out, lse, _as_input(d_out), d_lse)


_GRADIENTS = "Tensor out, Tensor lse, Tensor d_out, Tensor? d_lse"
_gradients = _operator("attention_backward", f"{_GRADIENTS}, {_PROBLEM}", 3)(backward)
_gradients.register_fake(lambda *fields: tuple(it.new_empty(it.shape) for it in fields[4:7]))


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.set_materialize_grads(False)
    ctx.others = [None if isinstance(it, Tensor) else it for it in inputs]
    ctx.save_for_backward(*output, *(it if isinstance(it, Tensor) else None for it in inputs))


def _why_no_gradient(p: Problem, appends: bool) -> str | None:
    if appends or p.block_table is not None or p.cache_batch_idx is not None:
        return "a cache that is paged, indexed or appended to"
    scales = p.q_descale, p.k_descale, p.v_descale
    if element_of(p.k) not in HALVES or any(it is not None for it in scales):
        return "8-bit or descaled inputs"
    return f"heads of more than {MAX_WIDTH}" if p.q.shape[-1] > MAX_WIDTH else None


def _sink_gradient(p: Problem, out: Tensor, lse: Tensor, d_out: Tensor, d_lse: Any) -> Tensor:
    sinks: Any = p.sinks
    delta = (out.float() * d_out).sum(-1).transpose(-1, -2)
    shares = torch.where(lse == -torch.inf, 0, torch.exp(sinks[:, None] - lse))
    terms = shares * (-delta if d_lse is None else d_lse - delta)
    if p.cu_seqlens_q is not None:  # tokens outside every sequence hold nothing
        tokens = torch.arange(lse.shape[-1], device=lse.device)
        terms = torch.where((p.cu_seqlens_q[0] <= tokens) & (tokens < p.cu_seqlens_q[-1]), terms, 0)
    return terms.transpose(0, -2).flatten(1).sum(1).to(sinks.dtype)


def _differentiate(ctx: Any, d_out: Tensor | None, d_lse: Tensor | None) -> tuple[Any, ...]:
    out, lse, *tensors = ctx.saved_tensors
    fields = [other if it is None else it for it, other in zip(tensors, ctx.others)]
    p, appendix = from_fields(fields)
    if obstacle := _why_no_gradient(p, appendix is not None):
        raise NotImplementedError(f"attention has no backward pass for {obstacle}")
    d_out = torch.zeros_like(out) if d_out is None else d_out
    run = _gradients if _is_traced(out) or _is_traced(d_out) else backward
    gradients = dict(zip("qkv", run(out, lse, d_out, d_lse, *p)))
    if ctx.needs_input_grad[Problem._fields.index("sinks")]:
        gradients["sinks"] = _sink_gradient(p, out, lse, d_out, d_lse)
    return tuple(gradients.get(name) for name in Problem._fields)


_attention.register_autograd(_differentiate, setup_context=_save)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *fields: Any) -> tuple[Tensor, Tensor]:
        output = _forward(*fields)
        _save(ctx, fields, output)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        return _differentiate(ctx, *gradients)


def attend(p: Problem, appendix: Appendix | None) -> tuple[Tensor, Tensor]:
    fields = (*p, *(appendix or ()))
    if _is_traced(p.q):
        return (_attention if appendix is None else _appending)(*fields)
    if torch.is_grad_enabled():
        inputs = p.q, p.k, p.v, p.sinks, *(appendix or ())[:2]
        if any(getattr(it, "requires_grad", False) for it in inputs):
            return _Attention.apply(*fields)
    return _on_device(p.q, run_forward, p, appendix)


def probabilities(p: Problem, lse: Tensor) -> Tensor:
    return _on_device(lse, run_probabilities, p, lse)


# The merge.


def _merge(outs: Tensor, lses: Tensor) -> tuple[Tensor, Tensor]:
    return _on_device(outs, run_merge, outs, lses)


def _save_merge(ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(*inputs, *output)


def _differentiate_merge(ctx: Any, d_out: Tensor, d_lse: Tensor) -> tuple[Tensor, Tensor]:
    outs, lses, out, lse = ctx.saved_tensors
    is_empty = lses.isinf()
    shares = torch.where(is_empty, 0, torch.exp(lses - lse))
    pulls = ((outs.float() - out) * d_out).sum(-1).transpose(-1, -2) + d_lse
    d_outs = shares.transpose(-1, -2)[..., None] * d_out
    return d_outs.to(outs.dtype), torch.where(is_empty, 0, shares * pulls)


_merging = _operator("merge_attention", "Tensor outs, Tensor lses", 2)(_merge)
_merging.register_fake(lambda *parts: tuple(it.new_empty(it.shape[1:]) for it in parts))
_merging.register_autograd(_differentiate_merge, setup_context=_save_merge)


def merge(outs: Tensor, lses: Tensor) -> tuple[Tensor, Tensor]:
    needs_gradient = torch.is_grad_enabled() and (outs.requires_grad or lses.requires_grad)
    return (_merging if needs_gradient or _is_traced(outs) else _merge)(outs, lses)
