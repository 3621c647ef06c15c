"""What the distributions' ranges prove without the env. The compiler finishes both proofs with nominal values."""

from collections.abc import Iterable, Iterator

from envspec.errors import listing
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.distributions import overlap
from envspec.spec.nodes import Address, KeyPath
from envspec.spec.targets import TARGETS, is_below
from envspec.spec.variants import Variant, is_schedule


def changed(variant: Variant) -> Iterator[Address]:
    """The settings that a variant or its ancestors lay over training's."""
    return (address for layer in variant.settings.maps[:-1] for address in layer)


def disturbed_beyond(training: Variant, variant: Variant) -> list[Address]:
    """Return each push, noise, bias, delay or dropout that is on in a variant, and out of training's range."""
    return [
        address
        for address in changed(variant)
        if address[0] != "randomize"
        and not is_schedule(address)
        and (distribution := variant.distribution(address))
        and not overlap(distribution.range, training.range(address) or (0, 0))
    ]


def check_noise(variants: Iterable[Variant], findings: Findings) -> None:
    """`noise: 0.1` reads like a standard deviation, and is a constant."""
    for layer in {id(layer): layer for variant in variants for layer in variant.settings.maps}.values():
        for address, (distribution, origin, _) in layer.items():
            values = distribution.choice or ()
            if address[0] != "randomize" and address[-1] == "noise" and len(values) == 1 and (value := values[0]):
                is_swept = origin[0] == "eval" and origin[2:3] == ("sweep",)
                noise = "sweep `noise.normal.std`" if is_swept else f"write {{normal: {{std: {value:g}}}}}"
                hint = f"for random noise, {noise}; for an offset, use `bias` or {{uniform: [{value:g}, {value:g}]}}"
                findings.add(Mistake(Code.AMBIGUOUS, f"this adds exactly {value:g} at every step", hint, origin))


def check_held_out(training: Variant, variant: Variant, findings: Findings) -> None:
    def may_be_disjoint(address: Address) -> bool:
        if not (term := variant.terms[address]):
            return True
        before, after = training.range(address, term.operation), variant.range(address, term.operation)
        return before != after if before is None or after is None else not overlap(before, after)

    terms = (address for address in changed(variant) if address[0] == "randomize")
    if not any(map(may_be_disjoint, terms)) and not disturbed_beyond(training, variant):
        findings.add(not_held_out(variant, "every term overlaps its range in training"))


def not_held_out(variant: Variant, reason: str) -> Mistake:
    hint = "move a term wholly outside training's range, or remove the claim"
    return Mistake(Code.NOT_HELD_OUT, f"{variant.name} is not held out: {reason}", hint, (*variant.origin, "held_out"))


def foresee(training: Variant, variants: Iterable[Variant], findings: Findings) -> None:
    """Report what is bound to fail on any env. Only `validate` needs this: binding says it with the real names."""
    variants = list(variants)
    layers = {id(layer): layer for variant in [training, *variants] for layer in variant.terms.maps}
    everywhere = [term for layer in layers.values() for term in layer.values() if term]
    lifted = {term.target for term in everywhere if getattr(term, "add", None)}
    for variant in [training, *variants]:
        for address in variant.settings if variant.training else _own(variant):
            term, setting = variant.terms.get(address), variant.settings[address]
            if address[0] != "randomize" or not term or not setting.on or term.target in lifted:
                continue
            floor, low = TARGETS[term.target].floor if term.target in TARGETS else None, setting.distribution.range[0]
            if is_below(floor, low):
                what = f"{term.target} of {listing(term.select)}" if term.select else term.target
                message = f"`{term.operation}` can reach {low:g}, and {what} must stay {floor}"
                findings.add(Mistake(Code.IMPOSSIBLE_RANGE, message, NARROW_IT, setting.origin))
    _foresee_two_sets(training, findings)
    for variant in variants:
        _foresee_lost_arguments(training, variant, findings)


NARROW_IT = "narrow the range; a normal needs `bounds`"


def two_sets(first: str, second: str, element: str) -> Mistake:
    message = f"{first} and {second} both `set` {element}"
    return Mistake(Code.CONFLICT, message, "`exclude` it from one of them, or let one `scale` or `add`")


def _own(variant: Variant) -> list[Address]:
    return [address for layer in variant.settings.maps[: 1 + len(variant.point)] for address in layer]


def _foresee_two_sets(training: Variant, findings: Findings) -> None:
    owners: dict[tuple[object, ...], str] = {}
    for name, term in training.randomize.items():
        if not term or not term.set or term.exclude:
            continue
        for element in term.select or ["*"]:
            for axis in term.axes or [None]:
                if (owner := owners.setdefault((term.target, element, axis), name)) != name:
                    findings.add(two_sets(owner, name, f"{term.target} of {element}"), ("randomize", name, "set"))


def lost_arguments(variant: Variant, term: str, target: str, value: str) -> Mistake:
    """Return the warning that a term's `set` overwrites the value that a variant's `env.kwargs` give."""
    message = f"these arguments make {target} {value} in {variant.name}, and the term {term} overwrites that"
    hint = f"write `randomize: {{{term}: {{set: {value}}}}}` in the variant, or turn the term off there with null"
    return Mistake(Code.DEAD_TERM, message, hint, arguments_origin(variant))


def arguments_origin(variant: Variant) -> KeyPath:
    """Return where the spec gives a variant its own `env.kwargs`."""
    swept = [key for key in variant.point if key.startswith("env.")]
    return (*variant.origin, "sweep", swept[0]) if swept else (*variant.origin, "env", "kwargs")


def _foresee_lost_arguments(training: Variant, variant: Variant, findings: Findings) -> None:
    """An argument nearly always becomes the attribute of its name."""
    changes = {f"attr.{key}": value for key, value in variant.kwargs.items() if training.kwargs.get(key) != value}
    for name, term in variant.randomize.items() if changes else ():
        if term and term.target in changes and is_set_by_training(training, variant, name):
            findings.add(lost_arguments(variant, name, term.target, str(changes[term.target])))


def is_set_by_training(training: Variant, variant: Variant, term: str) -> bool:
    """Say whether a variant leaves one of training's `set` terms on, just as training has it."""
    address = ("randomize", term)
    is_inherited = address in training.settings and variant.settings[address] == training.settings[address]
    return is_inherited and training.terms[address].operation == "set"
