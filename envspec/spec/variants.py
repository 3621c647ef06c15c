"""Training and each eval variant, as one flat table of settings.

Every distribution that a variant may change is a setting with an address, such as ("pushes", "shove", "force"). The
sections fill the table, and deriving, comparing and sweeping variants is then the same work for all of them. A variant
holds only what it changes, in a layer over its parent's settings.
"""

from collections import ChainMap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Generic, Literal, NamedTuple, Self, TypeVar

from envspec.spec.distributions import Distribution
from envspec.spec.drawn_terms import DrawnTerm
from envspec.spec.families import Range
from envspec.spec.fields import Model
from envspec.spec.nodes import Address, KeyPath
from envspec.spec.settings import SettingType

Term = TypeVar("Term", bound=DrawnTerm, covariant=True)
SweptValue = str | float | None


class Setting(NamedTuple):
    """One distribution of a variant, given at `origin` in the spec. It stays while off, so a child can turn it on."""

    distribution: Distribution
    origin: KeyPath
    on: bool = True
    type: SettingType = SettingType("")


class Value(NamedTuple):
    """A plain value that a variant may change, such as an object's mass, given at `origin`. None has removed it."""

    value: object
    origin: KeyPath


class Declaration(NamedTuple, Generic[Term]):
    """A term, such as one push, as it was first written. Its `origin` in the spec tells it from any other.

    Its distributions may since have been replaced in `Variant.settings`.
    """

    term: Term
    origin: KeyPath


@dataclass(frozen=True, eq=False)
class Variant:
    """The values of training, or of one eval variant.

    Attributes:
        name: The variant's name, or "train".
        settings: Every distribution by its address. The first layer is the variant's own, and the last is training's.
        terms: Every term by its section and its name, also if it is off. It is None for a term that has a mistake.
        length: The time limit that the spec gives, or None for the env's own.
        held_out: Whether the spec claims that it lies outside training's ranges.
        point: For a point of a sweep, its value on each of the sweep's axes.
        values: What is not drawn but goes into the making of its env, by path, in layers as `settings` are.
    """

    name: str
    settings: ChainMap[Address, Setting]
    terms: ChainMap[Address, Declaration[DrawnTerm] | None]
    kwargs: dict[str, object]
    length: int | None
    opponent: str
    split: Literal["train", "test"] = "train"
    training: bool = False
    held_out: bool = False
    origin: KeyPath = ()
    point: dict[str, SweptValue] = field(default_factory=dict)
    values: ChainMap[Address, Value] = field(default_factory=ChainMap)

    @property
    def sweep(self) -> str | None:
        """The name of the sweep of which this is a point, if it is one."""
        return str(self.origin[1]) if self.point else None

    def distribution(self, address: Address) -> Distribution | None:
        """Look up what a setting draws. None if it is off, or the variant does not have it."""
        setting = self.settings.get(address)
        return setting.distribution if setting and setting.on else None

    def range(self, address: Address, neutral: float | None = 0.0) -> Range | None:
        """Find a setting's range. While it is off it gives `neutral`, which is None if only the env can tell."""
        distribution = self.distribution(address)
        if distribution:
            return distribution.range
        return None if neutral is None else (neutral, neutral)

    def term_at(self, address: Address) -> DrawnTerm | None:
        """Find the term that a setting belongs to, as it was declared. None if its section has no such terms."""
        declared = self.terms.get(address[:2])
        return declared.term if declared else None

    def addresses(self) -> list[Address]:
        """Return the addresses of the settings that can be on or off, which leaves out those that only give timing."""
        return [address for address, setting in self.settings.items() if not setting.type.is_timing]

    def own_addresses(self) -> list[Address]:
        """Return the addresses that the variant's own entry in the spec, or its sweep, writes to."""
        return _addresses_in(self.settings.maps[: 1 + len(self.point)])

    def changed_addresses(self) -> list[Address]:
        """Return the addresses that the variant or one of its ancestors lays over training's."""
        return _addresses_in(self.settings.maps[:-1])

    def added_terms(self) -> dict[Address, Declaration[DrawnTerm] | None]:
        """Return the terms that the variant or one of its ancestors has, and training has not."""
        return {address: declared for layer in self.terms.maps[:-1] for address, declared in layer.items()}

    def value(self, address: Address) -> object:
        """Look up one of `values`. None if the variant does not have it."""
        return self.values[address].value if address in self.values else None

    def values_under(self, prefix: Address) -> dict[Address, Value]:
        """Collect the values whose paths begin with `prefix`, sorted, by the rest of their paths."""
        paths = sorted(path for path in self.values if path[: len(prefix)] == prefix)
        return {path[len(prefix) :]: self.values[path] for path in paths if self.value(path) is not None}

    def latest_origin(self, prefix: Address) -> KeyPath:
        """Find the place in the spec that was the last to write a value under `prefix`."""
        written = (item for layer in self.values.maps for item in layer.items())
        return next(value.origin for path, value in written if path[: len(prefix)] == prefix)

    def remove_values(self, prefix: Address, origin: KeyPath) -> None:
        """Remove the values whose paths begin with `prefix`, as a null at `origin` does."""
        for rest in self.values_under(prefix):
            self.values[(*prefix, *rest)] = Value(None, origin)

    def changed_values(self) -> list[Address]:
        """Return the paths of the values that the variant or one of its ancestors lays over training's."""
        return _addresses_in(self.values.maps[:-1])

    def child(self) -> Self:
        """Return a copy with a new, empty layer, so that writing to it leaves this variant as it is."""
        return replace(
            self, settings=self.settings.new_child(), terms=self.terms.new_child(), values=self.values.new_child()
        )

    def with_distribution(self, address: Address, distribution: Distribution) -> Self:
        """Make a child in which one setting is on, with another distribution."""
        child = self.child()
        child.settings[address] = self.settings[address]._replace(distribution=distribution, on=True)
        return child

    def turn_off(self, prefix: Address) -> None:
        """Turn off one setting, or all those of a term or a section."""
        chosen = [prefix]
        if prefix not in self.settings:
            chosen = [address for address in self.settings if address[: len(prefix)] == prefix]
        for address in chosen:
            if not self.settings[address].type.is_timing:
                self.settings[address] = self.settings[address]._replace(on=False)

    def take_settings(self, owner: Address, given: Model, types: Iterable[SettingType], origin: KeyPath) -> None:
        """Copy the distributions of a mapping at `origin` in the spec into the settings under `owner`.

        A plain number becomes a constant, and a null turns its setting off.
        """
        for setting_type in types:
            value = getattr(given, setting_type.key)
            address = setting_type.at(owner)
            if value is not None:
                distribution = value if isinstance(value, Distribution) else Distribution.constant(value)
                self.settings[address] = Setting(distribution, (*origin, setting_type.key), type=setting_type)
            elif given.is_null(setting_type.key) and address in self.settings:
                self.turn_off(address)


def _addresses_in(layers: Iterable[Iterable[Address]]) -> list[Address]:
    return list(dict.fromkeys(address for layer in layers for address in layer))


def written_settings(variants: Iterable[Variant]) -> Iterator[Setting]:
    """Go through the settings that a spec has written, and visit no layer again for a variant that inherits it."""
    layers = {id(layer): layer for variant in variants for layer in variant.settings.maps}
    for layer in layers.values():
        yield from layer.values()


def arguments_origin(variant: Variant, key: str = "kwargs") -> KeyPath:
    """Find where the spec gives a variant its own value for a key of `env`, which may be an axis of its sweep."""
    swept = [path for path in variant.point if path == "env" or path.startswith(f"env.{key}")]
    return (*variant.origin, "sweep", swept[0]) if swept else (*variant.origin, "env", key)


def _text(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def differences(old: Variant, new: Variant) -> dict[str, tuple[str, str]]:
    """Give the old and the new text of each value that differs, by its dotted path, for `show` and the report."""
    # Only a layer that the two do not share can set them apart.
    shared = set(map(id, old.settings.maps)) & set(map(id, new.settings.maps))
    addresses = _addresses_in(layer for layer in old.settings.maps + new.settings.maps if id(layer) not in shared)

    def texts(variant: Variant) -> dict[str, str]:
        distributions = {".".join(address): variant.distribution(address) for address in addresses}
        drawn = {path: str(distribution) for path, distribution in distributions.items() if distribution}
        kwargs = {f"env.kwargs.{key}": repr(value) for key, value in variant.kwargs.items()}
        values = {".".join(path): _text(given.value) for path, given in variant.values_under(()).items()}
        fixed = {"env.opponent": variant.opponent, "episode.length": str(variant.length or "default")}
        return drawn | kwargs | values | fixed

    before = texts(old)
    after = texts(new)
    changes = {}
    for path in sorted(before | after):
        if before.get(path) != after.get(path):
            absent = "default" if path.startswith(("env.", "scene.options.")) else "off"
            changes[path] = before.get(path, absent), after.get(path, absent)
    return changes
