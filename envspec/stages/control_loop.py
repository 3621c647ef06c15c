"""What a robot's control loop must compute for a policy: which groups, from which inputs, by which stages.

`Runtime` runs this on NumPy, and `envspec export` traces it into a graph. The stages that are drawn are left out, since
a robot brings its own noise and delay.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from envspec.plan.layout import GroupLayout, Layout, Structure, TermLayout, in_reading_order, source_in_full
from envspec.sections.observations.stage import Observer
from envspec.sections.observations.term_stages import TermContext, stages_of
from envspec.stages.arrays import leaves
from envspec.stages.channels import evaluate
from envspec.types import Array, Namespace

PROVIDED = ("action", "time")
"""The sources that the loop keeps itself."""


class LoopInput(NamedTuple):
    """One value that the caller must give at each step.

    Attributes:
        shape: Its shape.
        source: The signal or the command that it is, in full; or None if it is a term's own raw values.
        terms: The terms that take it as their raw values, each with its group.
    """

    shape: tuple[int, ...]
    source: str | None
    terms: list[tuple[GroupLayout, TermLayout]]


class ControlLoop:
    """The part of a layout that some groups need.

    Attributes:
        layout: The whole layout.
        structure: The form of the policy's input, with the name of a group in the place of each array.
        shown: The groups in it.
        groups: Those, and the groups whose frames they repeat, in the order in which they are made.
        observer: Turns their terms' raw values into frames.
        sources: The width of each command and of each signal with a `from`, by its name in full.
        signals: The formulas of each signal that a term reads, by its name in full.
    """

    def __init__(self, layout: Layout, groups: Sequence[str] | None = None) -> None:
        """Choose the groups.

        Args:
            layout: What the policy sees and does.
            groups: The groups to compute. Default: the group `policy`, or all of them if there is none of that name.

        Raises:
            EnvspecError: If a group does not exist.
        """
        self.layout = layout
        self.structure: Structure = layout.structure
        if groups is not None or any(group.name == "policy" for group in layout.groups):
            chosen = sorted(layout.group(name).name for name in groups or ["policy"])
            self.structure = chosen[0] if len(chosen) == 1 else {name: name for name in chosen}
        self.shown = [layout.group(name) for name in leaves(self.structure)]
        needed, ordered = {group.name for group in self.shown}, in_reading_order(layout)
        for group in reversed(ordered):
            needed |= {term.frame_of for term in group.terms if term.frame_of and group.name in needed}
        self.groups = [group for group in ordered if group.name in needed]
        stages = {(g.name, t.name): stages_of(TermContext(t, g.dtype)) for g in self.groups for t in g.terms}
        self.observer, self.sources = Observer(tuple(self.groups), stages), _source_widths(layout)
        formulas = layout.signals
        self.signals = {name: formulas.only([name]) for name, _ in formulas.outputs} if formulas else {}

    def terms(self) -> Iterator[tuple[GroupLayout, TermLayout]]:
        """Go through the terms that have raw values, which those that repeat a frame do not.

        Yields:
            Each with its group.
        """
        yield from ((group, term) for group in self.groups for term in group.terms if not term.frame_of)

    def needs(self, term: TermLayout) -> Iterable[str]:
        """List what a term's raw values come from.

        Args:
            term: The term.

        Returns:
            The inputs of its signal, or else its own source.
        """
        return self.signals[term.reads].inputs if term.reads in self.signals else [term.reads]

    def is_ambiguous(self, source: str) -> bool:
        """Find out whether the short name of a signal or a command also stands for something else.

        Args:
            source: Its name in full.

        Returns:
            Whether a term has that name and does not read it.
        """
        name = source.partition(".")[2]
        return any(t.name == name and source not in self.needs(t) for group in self.groups for t in group.terms)

    def inputs(self) -> dict[str, LoopInput]:
        """List the least that a caller must give.

        Returns:
            The inputs, each under the shortest name by which `Runtime.observe` takes it.
        """
        short_names = [source.partition(".")[2] for source in self.sources]
        inputs: dict[str, LoopInput] = {}
        for group, term in self.terms():
            for source in (source for source in self.needs(term) if source not in PROVIDED):
                if source in self.sources:
                    name = source.partition(".")[2]
                    is_clear = short_names.count(name) == 1 and not self.is_ambiguous(source)
                    inputs[name if is_clear else source] = LoopInput((self.sources[source],), source, [])
                else:
                    namesakes = {(t.source, t.shape) for _, t in self.terms() if t.name == term.name}
                    is_clear = len(namesakes) == 1 and term.name not in short_names
                    name = term.name if is_clear else f"{group.name}.{term.name}"
                    inputs.setdefault(name, LoopInput(term.shape, None, [])).terms.append((group, term))
        return inputs

    def origin(self, given: LoopInput) -> str:
        """Say where the values of an input come from in training.

        Args:
            given: One of `inputs`.

        Returns:
            Its source in full, such as "joint.position(hip, knee)".
        """
        if not given.source:
            return given.terms[0][1].source
        if self.layout.signals and given.source in self.layout.signals.inputs:
            return self.layout.signals.inputs[given.source].source
        return next(source_in_full(t.reads, t.labels, None) for _, t in self.terms() if t.reads == given.source)

    def computed(
        self, xp: Namespace, term: TermLayout, channels: Mapping[str, Array], memory: Array | None
    ) -> tuple[Array, Array | None]:
        """Work out the raw values of a term that the caller does not give.

        Args:
            xp: The array library.
            term: The term.
            channels: All that it `needs`, each as one row.
            memory: What this returned for its signal one step ago, or None at an episode's start.

        Returns:
            The values as one row, and what its signal keeps for the next step, if anything.
        """
        if formulas := self.signals.get(term.reads):
            channels, memory = evaluate(xp, formulas, {name: channels[name] for name in formulas.inputs}, memory, 1)
        return channels[term.reads][:, slice(*term.index or (None,))], memory


def _source_widths(layout: Layout) -> dict[str, int]:
    """The signals with a `from`, and the commands, that the terms need; by their names in full."""
    widths = {name: step.width for name, step in layout.signals.inputs.items() if "." in name} if layout.signals else {}
    terms = (term for group in layout.groups for term in group.terms)
    return widths | {
        term.reads: len(term.labels) for term in terms if term.reads.startswith("command.") and term.labels
    }
