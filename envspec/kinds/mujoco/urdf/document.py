"""A URDF's XML, in which each element knows its line, and the errors and warnings that point there."""

import codecs
import math
import re
from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, TreeBuilder, tostring
from xml.parsers import expat

import mujoco

from envspec.errors import listing
from envspec.kinds.mujoco.compiling import compile_spec
from envspec.spec.diagnostics import Code, Mistake

# MuJoCo and ROS take comments and declarations that a strict parser refuses, so these are blanked.
_ASIDE = re.compile(r"<!--.*?-->|<\?.*?\?>|\0", re.DOTALL)
_FIRST_TAG = re.compile(r"<([A-Za-z_][^\s/>]*)")
_SUBSTITUTION = re.compile(r"\$\{[^}]*\}?|\$\((?!find )[^)]*\)?")  # `mesh_files` follows $(find PACKAGE)
_MUJOCOS_PLACE = re.compile(r"Element '[^']*', line (\d+)")
_MOST_NAMED = 5


def is_urdf(file: Path) -> bool:
    """Say whether a file is meant to be a URDF, whatever its name."""
    first = _FIRST_TAG.search(_text_of(file))
    tag = first[1] if first else None
    return tag == "robot" or (file.suffix.lower() == ".urdf" and tag != "mujoco")


class Urdf:
    """One file's elements, which are mended in place, and the warnings about them so far."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._shown = str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file)
        self.warnings: list[Mistake] = []
        self._lines: dict[Element, int] = {}
        self.robot = self._parse()
        self._refuse_xacro()
        if self.robot.tag != "robot":
            raise self.error(self.robot, f"this begins with <{self.robot.tag}>, not <robot>", "give a URDF or an MJCF")
        self.compiler = child_of(child_of(self.robot, "mujoco"), "compiler")

    @property
    def links(self) -> list[Element]:
        return self.robot.findall("link")

    @property
    def joints(self) -> list[Element]:
        return self.robot.findall("joint")

    def place(self, element: Element) -> str:
        return f"{self._shown}:{self._lines.get(element, 1)}"

    def error(self, element: Element, message: str, hint: str) -> Mistake:
        return self._error_at(self._lines.get(element, 1), message, hint)

    def warn(self, found: Mapping[str, Element], message: str, hint: str) -> None:
        """Make one warning, if anything was `found`, which lists it by name and points at the first."""
        if found:
            place = self.place(min(found.values(), key=lambda element: self._lines.get(element, 1)))
            self.warnings.append(Mistake(Code.ADAPTED, f"{place}: {message}: {listing(found, _MOST_NAMED)}", hint))

    def text(self, element: Element, attribute: str) -> str:
        """Read an attribute that must be there."""
        value = element.get(attribute)
        if not value:
            raise self.error(element, f"this <{element.tag}> has no `{attribute}`", f'add {attribute}="..."')
        return value

    def numbers(self, element: Element, attribute: str, default: list[float]) -> list[float]:
        """Read as many finite numbers as the default has."""
        written = element.get(attribute)
        if written is None:
            return default
        try:
            values = [float(word) for word in written.split()]
        except ValueError:
            values = []
        if len(values) != len(default) or not all(map(math.isfinite, values)):
            wanted = "a number" if len(default) == 1 else f"{len(default)} numbers, with spaces between them"
            raise self.error(element, f'<{element.tag}> has {attribute}="{written}"', f"write {wanted}")
        return values

    def number(self, element: Element, attribute: str, default: float = 0.0) -> float:
        return self.numbers(element, attribute, [default])[0]

    def to_spec(self) -> mujoco.MjSpec:
        """Let MuJoCo parse the elements as they stand."""
        # With one element on each line, the line in MuJoCo's error tells the element.
        text = re.sub(r">(?=<[^/])", ">\n", tostring(self.robot, encoding="unicode"))
        try:
            spec = mujoco.MjSpec.from_string(text)
        except ValueError as error:
            found = _MUJOCOS_PLACE.search(str(error))
            element = list(self.robot.iter())[int(found[1]) - 1] if found else self.robot
            cause = " ".join(_MUJOCOS_PLACE.sub("", str(error)).removeprefix("XML Error:").split())
            raise self.error(element, f"MuJoCo cannot read this <{element.tag}>: {cause}", "mend it") from None

        # MuJoCo's compiler quotes `info` in its errors.
        places = {(each.tag, each.get("name")): self.place(each) for each in (*self.links, *self.joints)}
        for body in spec.bodies:
            body.info = places.get(("link", body.name), "")
        for joint in spec.joints:
            joint.info = places.get(("joint", joint.name), "")
        return spec

    def compiled(self, spec: mujoco.MjSpec) -> mujoco.MjModel:
        """Compile a copy of this file's spec, without the visuals."""
        bare = spec.copy()
        bare.compiler.discardvisual = True
        try:
            return compile_spec(bare)
        except ValueError as error:
            cause = " ".join(str(error).removeprefix("Error: ").split())
            found = re.search(rf",? {re.escape(self._shown)}:(\d+)", cause)
            message = f"MuJoCo refuses this: {cause.replace(found[0], '') if found else cause}"
            raise self._error_at(int(found[1]) if found else 1, message, "mend its values") from None

    def _error_at(self, line: int, message: str, hint: str) -> Mistake:
        return Mistake(Code.ENV_FAILED, f"{self._shown}:{line}: {message}", hint)

    def _parse(self) -> Element:
        text = _text_of(self.file)
        if "\N{REPLACEMENT CHARACTER}" in text:
            line = text.count("\n", 0, text.index("\N{REPLACEMENT CHARACTER}")) + 1
            raise self._error_at(line, "this text is not UTF-8", "save the file as UTF-8")

        # Plain expat tells the lines, and takes prefixes that nothing declares, as Gazebo's often are.
        parser = expat.ParserCreate()
        builder = TreeBuilder()

        def start(tag: str, attributes: dict[str, str]) -> None:
            self._lines[builder.start(tag, attributes)] = parser.CurrentLineNumber

        parser.StartElementHandler = start
        parser.EndElementHandler = builder.end
        try:
            parser.Parse(text, True)
        except expat.ExpatError as error:
            message = f"the XML is broken: {expat.ErrorString(error.code)}"
            raise self._error_at(error.lineno, message, "check the tags and quotes there and just before") from None
        return builder.close()

    def _refuse_xacro(self) -> None:
        of_gazebo = {element for gazebo in self.robot.iter("gazebo") for element in gazebo.iter()}
        for element in self.robot.iter():
            substitution = _SUBSTITUTION.search(" ".join(element.attrib.values()))
            if element.tag.startswith("xacro:"):
                found = f"<{element.tag}>"
            elif substitution and element not in of_gazebo:
                found = substitution[0]
            else:
                continue
            hint = f"expand it, as with `xacro {self.file.name} -o expanded.urdf`, and give that file"
            raise self.error(element, f"this is a xacro file that was not expanded: it has {found}", hint)


def child_of(parent: Element, tag: str) -> Element:
    """Find an element's child with this tag, or add an empty one."""
    child = parent.find(tag)
    return SubElement(parent, tag) if child is None else child


def _text_of(file: Path) -> str:
    content = file.read_bytes()
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell's `>` writes
    text = content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    return _ASIDE.sub(lambda aside: "\n" * aside[0].count("\n"), text)
