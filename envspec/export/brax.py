"""The network of a checkpoint of the Brax adapter."""

from pathlib import Path

from envspec.adapters.brax.checkpoints import load, stored_networks
from envspec.errors import EnvspecError, listing
from envspec.export.from_jax import Traced, tensor_of, translate
from envspec.export.graph import Graph
from envspec.export.network import Network, NetworkInputs
from envspec.storage import Checkpoint


def network(path: Path, checkpoint: Checkpoint) -> Network:
    """Read the policy, unless it depends on the user's code."""
    factory = checkpoint.options.get("factory")
    functions = checkpoint.options.get("functions")
    if factory or functions:
        code = f"the network factory {factory}" if factory else f"a function for {listing(functions or ())}"
        raise EnvspecError(
            f"{path} cannot be exported: it was trained with {code}, and a checkpoint cannot hold code; "
            "train with Brax's own network and functions that Brax has names for, or use the runtime"
        )
    (group,) = stored_networks(path, checkpoint, None).policy_groups
    policy, _ = load(path)

    def add_to(graph: Graph, inputs: NetworkInputs) -> list[str]:
        obs = Traced.of(inputs.groups[group.name], (1, *group.shape))
        return [tensor_of(graph, translate(graph, policy, obs))]

    return Network([group.name], add_to)
