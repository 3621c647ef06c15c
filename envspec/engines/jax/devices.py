"""Spreads the lanes of a JAX env over devices. Each steps its own lanes, and only the statistics cross between them."""

from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from envspec.arrays import tree_map
from envspec.errors import EnvspecError
from envspec.stages.moments import Summed
from envspec.types import Array

SAME = PartitionSpec()
"""For a value that every device holds whole."""


class Devices:
    """One device; those of a mesh, over which the env shards itself; or those of the caller's `pmap` or `shard_map`.

    With a mesh, `split` is the spec of a value that has the lanes first.
    """

    def __init__(self, num_envs: int, mesh: Mesh | None, axis_name: str | None) -> None:
        if mesh is not None and axis_name:
            raise EnvspecError("give `mesh` or `axis_name`, not both: with a mesh the env shards itself")
        self.mesh = mesh
        self.axis_name = axis_name
        self._num_envs = num_envs
        self._axis = axis_name if mesh is None else mesh.axis_names
        self.split = PartitionSpec(self._axis)
        if mesh is not None:
            self._share_of(mesh.size)

    def sum(self, values: Summed) -> Summed:
        """Add up over the devices."""
        return jax.lax.psum(values, self._axis) if self._axis else values

    def own_lanes(self) -> int:
        """Count the lanes of the device that is being traced."""
        try:
            return self._share_of(jax.lax.axis_size(self._axis) if self._axis else 1)
        except NameError:
            raise EnvspecError(f"this env must be called inside a pmap or shard_map over {self._axis!r}") from None

    def earlier_lanes(self) -> Array | int:
        """Count the lanes of the devices before the one that is being traced."""
        return jax.lax.axis_index(self._axis) * self.own_lanes() if self._axis else 0

    def callers_lanes(self) -> int:
        """Count the lanes that the caller sees: under `pmap`, one device's."""
        return self.own_lanes() if self.mesh is None else self._num_envs

    def sharded(self, function: Callable[..., Any], first_specs: tuple[Any, ...], out_specs: Any) -> Callable[..., Any]:
        """Run a function on each device's own lanes. Its last argument has the lanes first, and needs no spec."""
        mesh = self.mesh
        if mesh is None:
            return function
        in_specs = (*first_specs, self.split)
        mapped = jax.shard_map(function, mesh=mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False)
        if not mesh.explicit_axes:
            return mapped

        def with_last_split(*arguments: object) -> Any:
            sharding = NamedSharding(mesh, self.split)
            last = tree_map(lambda values: jax.sharding.reshard(values, sharding), arguments[-1])
            return mapped(*arguments[:-1], last)

        return with_last_split

    def _share_of(self, devices: int) -> int:
        if self._num_envs % devices:
            nearest = -(-self._num_envs // devices) * devices
            raise EnvspecError(
                f"{self._num_envs} lanes do not split evenly over {devices} devices; use num_envs={nearest}"
            )
        return self._num_envs // devices
