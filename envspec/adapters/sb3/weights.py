"""Reads the policy in an SB3 file without running the file's pickles, if the policy is one of SB3's own.

Beside each pickle, SB3 writes its first-level contents as JSON or as text. That names the policy's class and its
options. The spaces are in envspec's record, and the weights are plain tensors.
"""

import importlib
import inspect
import io
import json
import re
import zipfile
from typing import Any

import torch
from stable_baselines3.common.policies import BasePolicy

from envspec.adapters.sb3.stored_spaces import Space, space_from_data, space_from_pickle
from envspec.files import PathLike, decoding
from envspec.storage import Checkpoint

_SB3 = ("stable_baselines3.", "sb3_contrib.")
_PICKLE = ":serialized:"
_FIX = "copy or save it again"
# These say how SB3 stored the options, or matter only to training.
_UNUSED_OPTIONS = {":type:", _PICKLE, "optimizer_class", "optimizer_kwargs"}


class _OwnCode(Exception):
    """The policy depends on the user's code, which the message names."""


def own_code(path: PathLike, checkpoint: Checkpoint) -> str | None:
    """Name the user's code that a file's policy depends on, if there is any."""
    try:
        with decoding(path, _FIX):
            _class_and_options(_data(path), checkpoint)
    except _OwnCode as code:
        return str(code)
    return None


def read_policy(path: PathLike, checkpoint: Checkpoint) -> BasePolicy:
    """Build a policy that has no `own_code`, on the CPU."""
    with decoding(path, _FIX):
        data = _data(path)
        policy_class, options = _class_and_options(data, checkpoint)
        parameters = inspect.signature(policy_class).parameters
        if "lr_schedule" in parameters:
            options["lr_schedule"] = lambda _: 0.0
        if "use_sde" in parameters:
            options.setdefault("use_sde", data["use_sde"])

        observations = _space("observation_space", data, checkpoint)
        actions = _space("action_space", data, checkpoint)
        with torch.random.fork_rng(devices=[]):  # the new weights are random, and training must not notice
            policy = policy_class(observations, actions, **options)
        with zipfile.ZipFile(path) as entries:
            weights = torch.load(io.BytesIO(entries.read("policy.pth")), map_location="cpu", weights_only=True)
    policy.load_state_dict(weights)
    policy.set_training_mode(False)
    return policy


def _data(path: PathLike) -> dict[str, Any]:
    with zipfile.ZipFile(path) as entries:
        return json.loads(entries.read("data"))


def _space(name: str, data: dict[str, Any], checkpoint: Checkpoint) -> Space:
    if name in checkpoint.options:
        return space_from_data(checkpoint.options[name])
    return space_from_pickle(data[name][_PICKLE])


def _class_and_options(data: dict[str, Any], checkpoint: Checkpoint) -> tuple[type[BasePolicy], dict[str, Any]]:
    record = checkpoint.options
    if not record.get("predict_module", record["module"]).startswith(_SB3):
        raise _OwnCode(f"the algorithm {record['class']}")

    # SB3 does not write the class's name, but the text of its constructor has it.
    stored = data["policy_class"]
    module = stored["__module__"]
    name = re.match(r"<function (\w+)\.__init__ ", stored.get("__init__", ""))
    policy_class = _library_class(module, name[1]) if name else None
    if not (policy_class and issubclass(policy_class, BasePolicy)):
        raise _OwnCode(f"a policy class of {module}")
    options = {key: _option(key, value) for key, value in data["policy_kwargs"].items() if key not in _UNUSED_OPTIONS}
    return policy_class, options


def _option(key: str, value: object) -> object:
    """SB3 writes as text whatever JSON cannot hold, and its own policies have no option that is text."""
    if not isinstance(value, str):
        return value
    name = re.fullmatch(r"<class '([\w.]+)\.(\w+)'>", value)
    found = _library_class(name[1], name[2]) if name else None
    if not found:
        raise _OwnCode(f"its {key}")
    return found


def _library_class(module: str, name: str) -> type[Any] | None:
    """Look up a network's class, but only in SB3 and among PyTorch's layers."""
    if not module.startswith((*_SB3, "torch.nn.modules.")):
        return None
    try:
        found = getattr(importlib.import_module(module), name, None)
    except ImportError:
        return None
    is_network = isinstance(found, type) and issubclass(found, torch.nn.Module)
    return found if is_network else None
