"""Translates a PyTorch network into ONNX nodes, with PyTorch's own exporter."""

import io
import logging
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr

import torch

from envspec.errors import EnvspecError, describe_failure
from envspec.export.graph import BATCH, OPSET, Graph
from envspec.export.network import Network, NetworkInputs
from envspec.layout.layout import Layout

RecurrentState = tuple[torch.Tensor, ...]
"""Tensors of shape (layers, lanes, width): two for an LSTM, one for a GRU, and none for any other network."""

Forward = Callable[[dict[str, torch.Tensor], torch.Tensor | None, RecurrentState], tuple[torch.Tensor, RecurrentState]]
"""Takes the groups by name, the mask if there is one, and the state. It returns the actions and the next state."""


def torch_network(
    layout: Layout, groups: Sequence[str], module: torch.nn.Module, forward: Forward, cell: torch.nn.RNNBase | None
) -> Network:
    """Describe a PyTorch policy that reads these groups. `cell` is its LSTM or GRU, if it has one.

    `module` has all of its weights. It must not be used again, as the exporter may leave fake tensors in it.
    """
    state_shape: tuple[int, ...] = (0,)
    if cell:
        tensors = 2 if isinstance(cell, torch.nn.LSTM) else 1
        state_shape = (tensors, cell.num_layers, cell.hidden_size)
    carry_width = math.prod(state_shape)

    class OnePolicyStep(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.module = module

        def forward(self, rows: list[torch.Tensor]) -> list[torch.Tensor]:
            obs = {name: row.reshape(-1, *layout.group(name).shape) for name, row in zip(groups, rows, strict=False)}
            mask = rows[len(groups)] > 0 if layout.actions.masked else None
            state: RecurrentState = ()
            if cell:  # the carry has the lanes first, and PyTorch has them after the layers
                state = rows[-1].reshape(-1, *state_shape).permute(1, 2, 0, 3).contiguous().unbind()
            action, state = forward(obs, mask, state)
            carry = [torch.stack(state).permute(2, 0, 1, 3).flatten(1)] if cell else []
            return [action.float().reshape(-1, len(layout.actions.slots)), *carry]

    def add_to(graph: Graph, inputs: NetworkInputs) -> list[str]:
        given = [(inputs.groups[name], math.prod(layout.group(name).shape)) for name in groups]
        if inputs.mask:
            given.append((inputs.mask, layout.actions.width))
        if inputs.carry:
            given.append((inputs.carry, carry_width))

        rows = [torch.zeros(2, width) for _, width in given]  # a batch of one would be taken for a fixed size
        batch = torch.export.Dim(BATCH)
        with _exporting(type(module).__name__):
            program = torch.onnx.export(
                OnePolicyStep().cpu().eval(),
                (rows,),
                dynamic_shapes=([{0: batch}] * len(rows),),
                opset_version=OPSET,
                verbose=False,
            )
        return graph.include(program.model_proto, [tensor for tensor, _ in given])

    return Network(list(groups), add_to, carry_width)


@contextmanager
def _exporting(name: str) -> Iterator[None]:
    """Keep the exporter's remarks on its own workings from the user, and name what it fails on."""
    torch.distributions.Distribution.set_default_validate_args(False)  # the checks branch on values
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    except torch.onnx.OnnxExporterError as error:
        cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
        raise EnvspecError(
            f"PyTorch cannot export the network {name}: {describe_failure(cause)}; "
            "do without that operation, or use the runtime with the trainer's own policy"
        ) from error
    finally:
        logging.disable(logging.NOTSET)
