"""Bare MJCF robots with legs. Their names say nothing, so only their structure shows what they are."""

from itertools import count, product
from xml.sax.saxutils import quoteattr


def robot(*parts, name="b", more="", world=""):
    return f"""<mujoco><compiler angle="radian"/><worldbody>{world}
      <body name={quoteattr(name)}><geom type="box" size="0.12 0.08 0.04"/>{"".join(parts)}</body>
    </worldbody>{more}</mujoco>"""


def limb(names, at, *links, end='<geom size="0.02"/>'):
    """A chain of hinges. Each link is its joint's axis, its range or None, and the vector to the next joint."""
    if not links:
        return f'<body pos="{_text(at)}">{end}</body>'
    axis, limits, reach = links[0]
    name = quoteattr(next(names))
    limited = f'range="{_text(limits)}"' if limits else ""
    return f"""<body name={name} pos="{_text(at)}"><joint name={name} axis="{_text(axis)}" {limited}/>
      <geom type="capsule" size="0.012" fromto="0 0 0 {_text(reach)}"/>{limb(names, reach, *links[1:], end=end)}</body>"""


def numbered(prefix="j"):
    return (f"{prefix}{number}" for number in count())


def quadruped(thigh=0.2, calf=0.2, knee=(-2.6, -0.5), axis=1, names=None, parts="", **more):
    names = names or numbered()
    legs = [
        limb(
            names,
            (0.18 * x, 0.08 * y, 0),
            ((1, 0, 0), (-0.7, 0.7), (0, 0.05 * y, 0)),
            ((0, axis, 0), None, (0, 0, -thigh)),
            ((0, axis, 0), knee, (0, 0, -calf)),
        )
        for x, y in product((1, -1), repeat=2)
    ]
    return robot(*legs, parts, **more)


def arm(at, prefix="a"):
    """One that could reach the ground from a quadruped's back."""
    return limb(numbered(prefix), at, *[((0, 1, 0), (-3, 3), (0, 0, 0.15))] * 4)


def biped(hips=0.08):
    """It has flat feet of two capsules each, knees that bend both ways, arms that hang down, and a head."""
    names = numbered()
    rail = '<geom type="capsule" size="0.01" fromto="-0.05 {0} 0 0.11 {0} 0"/>'
    legs = [
        limb(
            names,
            (0, hips * y, -0.06),
            ((0, 0, 1), (-1, 1), (0, 0, -0.03)),
            ((1, 0, 0), (-0.6, 0.6), (0, 0, -0.03)),
            ((0, 1, 0), (-2, 2), (0, 0, -0.25)),
            ((0, 1, 0), (-2, 2), (0, 0, -0.25)),
            ((0, 1, 0), (-1, 1), (0, 0, -0.02)),
            ((1, 0, 0), (-0.4, 0.4), (0, 0, -0.03)),
            end=rail.format(0.03) + rail.format(-0.03),
        )
        for y in (1, -1)
    ]
    names = numbered("a")
    arms = [limb(names, (0, 0.16 * y, 0.2), *[((0, 1, 0), (-2, 2), (0, 0, -0.18))] * 2) for y in (1, -1)]
    return robot(*legs, *arms, limb(names, (0, 0, 0.25), ((0, 0, 1), (0.2, 1), (0, 0, 0.05))))


def hexapod():
    """Its legs sprawl, and lie flat in the model's own pose."""
    names = numbered()
    legs = [
        limb(
            names,
            (0.12 * x, 0.09 * y, 0),
            ((0, 0, 1), (-0.7, 0.7), (0, 0.04 * y, 0)),
            ((-y, 0, 0), (-1.5, 1.5), (0, 0.08 * y, 0)),
            ((-y, 0, 0), (0, 2.4), (0, 0.14 * y, 0)),
        )
        for x, y in product((1, 0, -1), (1, -1))
    ]
    return robot(*legs)


def _text(numbers):
    return " ".join(map(str, numbers))
