"""The work of `envspec replay`."""

import sys
from contextlib import closing
from pathlib import Path

from envspec.cli.output import emit
from envspec.evaluation.draws import other_draws, term_draws
from envspec.evaluation.playing import Batches, Player
from envspec.evaluation.replay import CannotRender, Replayed, replay, trace_csv
from envspec.evaluation.results import strayed
from envspec.evaluation.video import Film, Pace
from envspec.files import write_whole
from envspec.pipeline import Pipeline, compiled_spec, program_of
from envspec.spec.scalars import one_line

_VIDEO_WIDTH = 640


def replay_episode(
    pipeline: Pipeline,
    player: Player,
    batches: Batches,
    variant: str,
    episode: int,
    video: Path | None,
    trace: Path | None,
) -> None:
    """Play one episode, print what it gave, and write the files that are asked for.

    Args:
        pipeline: The compiled spec.
        player: The policy.
        batches: How the evaluation was divided.
        variant: The variant's name.
        episode: The episode's number.
        video: The file for its video, if any.
        trace: The file for its steps, if any.

    Raises:
        EnvspecError: If there is no such variant, or a file cannot be written. If there can be no video, the rest is
            done first.
    """
    program, files, failure = program_of(pipeline), dict[Path, str | bytes](), None
    chosen = program.variant(variant)

    def play(film: Film | None) -> Replayed:
        return replay(compiled_spec(pipeline), chosen, player, batches, episode, film, keeps_steps=bool(trace))

    replayed = play(None)
    played, columns, first_draws = replayed.played
    if video:
        try:
            with closing(Film(video.suffix.lower(), Pace.of(program.layout.period_us), _VIDEO_WIDTH)) as film:
                filmed = play(film).played.episodes
                files[video] = film.finish()
            if warning := strayed(filmed.returns[0], played.returns[0]):
                print(f"warning: {warning}", file=sys.stderr)
        except CannotRender as error:
            failure = CannotRender(f"{video} was not written: {error}")
    lines = {"return": str(played.returns[0]), "length": str(played.lengths[0])}
    lines |= {} if played.tasks is None else {"task": str(played.tasks[0])}
    lines |= {fault: str(count[0]) for fault, count in played.faults.items() if count[0]}
    drawn = term_draws(program, variant, played) | other_draws(program, variant, columns, first_draws)
    if trace:
        files[trace] = trace_csv(program.family_plan(chosen), replayed.steps)
    try:
        emit("\n".join(f"{name}: {value}" for name, value in lines.items()))
        if drawn:
            emit("\n".join(["draws:", *(f"  {one_line(label)}: {values[0]!s}" for label, values in drawn.items())]))
    finally:
        write_whole(files)  # also if the output is a pipe that has closed
    for path in files:
        emit(f"wrote {path}")
    if failure:
        raise failure
