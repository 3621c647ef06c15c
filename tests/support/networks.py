"""Networks as other trainers export them, each with a function that steps its source through one lane's episode."""

import warnings

import numpy as np
import torch
from torch import nn


def mlp(inputs, outputs, hidden=(16, 8), activation=nn.ELU):
    torch.manual_seed(0)
    sizes = [inputs, *hidden]
    layers = [each for pair in zip(sizes, hidden, strict=False) for each in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers, nn.Linear(sizes[-1], outputs))


class Function(nn.Module):
    def __init__(self, function, *modules):
        super().__init__()
        self.function = function
        self.parts = nn.ModuleList(modules)

    def forward(self, *inputs):
        return self.function(*self.parts, *inputs)


def export(path, module, *examples, dynamo=False, **options):
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), examples, str(path), dynamo=dynamo, verbose=False, **options)
    return path


def stepping(module, *examples, states=None):
    """`states` are the places of the next states among the outputs. By default they follow the action."""

    def play(episode):
        state = [torch.zeros_like(each) for each in examples[1:]]
        actions = []
        for obs in episode:
            with torch.no_grad():
                found = module(torch.tensor(obs).reshape(examples[0].shape).to(examples[0].dtype), *state)
            found = found if isinstance(found, tuple) else (found,)
            state = [found[place] for place in states or range(1, len(examples))]
            actions.append(found[0].numpy().ravel())
        return np.array(actions)

    return play


def isaac_lab(cell, inputs, outputs, layers=2, hidden=6):
    """The actor behind a memory, with states of (layers, 1, hidden). Returns the module and its example inputs."""
    torch.manual_seed(0)

    def forward(rnn, actor, obs, *state):
        features, after = rnn(obs.unsqueeze(0), state if cell is nn.LSTM else state[0])
        return actor(features.squeeze(0)), *(after if cell is nn.LSTM else [after])

    states = [torch.zeros(layers, 1, hidden) for _ in range(2 if cell is nn.LSTM else 1)]
    return Function(forward, cell(inputs, hidden, layers), mlp(hidden, outputs)), (torch.zeros(1, inputs), *states)


def rsl_rl_actor(inputs, outputs, **recurrent):
    from rsl_rl.models import MLPModel, RNNModel
    from tensordict import TensorDict

    torch.manual_seed(0)
    obs = TensorDict({"policy": torch.randn(50, inputs) * 2 + 1}, [50])
    options = {"hidden_dims": [16, 8], "obs_normalization": True} | recurrent
    actor = (RNNModel if "rnn_type" in recurrent else MLPModel)(obs, {"actor": ["policy"]}, "actor", outputs, **options)
    actor.update_normalization(obs)
    return actor.eval()
