"""Checks that a URDF's links and joints form one tree, and finds the parts of it that move as one."""

from dataclasses import dataclass, field
from xml.etree.ElementTree import Element, SubElement

from envspec.errors import listing, suggest
from envspec.kinds.mujoco.urdf.document import Urdf

WORLD = "world"
"""The link of this name is MuJoCo's world body."""


@dataclass(eq=False)
class Part:
    """Links that fixed joints hold together. The first carries the others, and hangs on `parent` by a moving joint."""

    links: list[Element] = field(default_factory=list)
    parent: "Part | None" = None
    is_free: bool = False  # whether that joint is a floating one

    @property
    def colliding(self) -> list[Element]:
        return [link for link in self.links if link.find("collision") is not None]


def link_tree(urdf: Urdf) -> list[Part]:
    """List the parts, each after its parent. Links that form no tree are refused."""
    links = _by_name(urdf, urdf.links)
    _by_name(urdf, urdf.joints)
    if not links:
        raise urdf.error(urdf.robot, "the robot has no <link>", "give the file that describes the whole robot")

    carried_by: dict[str, Element] = {}
    children: dict[str, list[str]] = {name: [] for name in links}
    for joint in urdf.joints:
        child = _end(urdf, joint, "child", links)
        if child in carried_by:
            message = f"the link {child!r} is already the child of {carried_by[child].get('name')!r}"
            raise urdf.error(joint, message, "a URDF has no closed loops: remove one of the two joints")
        if child == WORLD:
            raise urdf.error(joint, f"the link {WORLD!r} is the world, so it cannot be a child", "rename that link")
        carried_by[child] = joint
        children[_end(urdf, joint, "parent", links)].append(child)

    roots = [name for name in links if name not in carried_by]
    if len(roots) > 1:
        message = f"no joint holds the links {listing(roots)}, and only one can be the root"
        raise urdf.error(links[roots[1]], message, "join them with a fixed joint, or remove the spare one")

    parts = [Part()]
    reached = [(root, parts[0]) for root in roots]
    for name, part in reached:  # which grows
        part.links.append(links.pop(name))
        for child in children[name]:
            joint = carried_by[child]
            is_free = joint.get("type") == "floating"
            if is_free:
                _hang_on_world(urdf, joint, roots[0])
            if joint.get("type") == "fixed":
                reached.append((child, part))
            else:
                parts.append(Part(parent=part, is_free=is_free))
                reached.append((child, parts[-1]))
    if links:
        message = f"the joints of the links {listing(links)} go round in a circle"
        raise urdf.error(carried_by[next(iter(links))], message, "check each one's <parent> and <child>")
    return parts


def _by_name(urdf: Urdf, elements: list[Element]) -> dict[str, Element]:
    named: dict[str, Element] = {}
    for element in elements:
        name = urdf.text(element, "name")
        if name in named:
            raise urdf.error(element, f"there is a second {element.tag} named {name!r}", "rename one of them")
        named[name] = element
    return named


def _end(urdf: Urdf, joint: Element, tag: str, links: dict[str, Element]) -> str:
    end = joint.find(tag)
    if end is None:
        raise urdf.error(joint, f"the joint {joint.get('name')!r} has no <{tag}>", f'add <{tag} link="..."/>')
    name = urdf.text(end, "link")
    if name not in links:
        raise urdf.error(end, f"there is no link {name!r}", suggest(name, list(links)))
    return name


def _hang_on_world(urdf: Urdf, joint: Element, root: str) -> None:
    """MuJoCo's free joints join a body to the world. The root link, such as `odom`, has the world's frame."""
    (parent, *_) = joint.findall("parent")
    if parent.get("link") != root:
        message = f"the floating joint {joint.get('name')!r} does not hang on the root link"
        raise urdf.error(joint, message, f"make {root!r} its parent, or make it fixed")
    parent.set("link", WORLD)
    if all(link.get("name") != WORLD for link in urdf.links):
        SubElement(urdf.robot, "link", name=WORLD)
