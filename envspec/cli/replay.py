"""The work of `envspec replay`."""

import sys
from pathlib import Path

from envspec import stopping
from envspec.cli.output import emit
from envspec.compiler.program import Program
from envspec.evaluation import tiles
from envspec.evaluation.draws import other_draws, term_draws
from envspec.evaluation.playing import Batches, Played, Player
from envspec.evaluation.replay import CannotRender, develop, is_drawn_from_poses, replay, trace_csv
from envspec.evaluation.results import strayed
from envspec.evaluation.video import Film, Pace
from envspec.files import write_whole
from envspec.pipeline import Pipeline, compiled_spec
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
    """Play one episode of an evaluation, print what it gave, and write the files that are asked for.

    If there can be no video, the rest is done before that is raised.
    """
    compiled = compiled_spec(pipeline)
    chosen = compiled.program.variant(variant)
    film = Film(video.suffix.lower(), Pace.of(compiled.program.layout.period_us), _VIDEO_WIDTH) if video else None
    # An env that renders by itself may fail at that, or behave differently, so it is filmed in a second run.
    runs_once = is_drawn_from_poses(compiled, chosen)
    replayed = replay(compiled, chosen, player, batches, episode, film if runs_once else None, keeps_steps=bool(trace))

    # These come before the video, which takes longest, so that an interrupt there does not cost them.
    with stopping.postponed():
        try:
            emit(_summary(compiled.program, variant, replayed.played))
        finally:
            if trace:  # also if the output is a pipe that has closed
                write_whole({trace: trace_csv(compiled.program.family_plan(chosen), replayed.steps)})
        if trace:
            emit(f"wrote {trace}")
    if not (video and film):
        return

    try:
        filmed = replayed if runs_once else replay(compiled, chosen, player, batches, episode, film)
        develop(film)
        stopping.postpone()
        write_whole({video: film.finish()})
    except CannotRender as error:
        raise CannotRender(f"{video} was not written: {error}") from None
    except KeyboardInterrupt:
        print(f"{video} was not written", file=sys.stderr)
        raise
    emit(f"wrote {video}")
    warning = strayed(filmed.played.episodes.returns[0], replayed.played.episodes.returns[0])
    if warning:
        print(f"warning: {warning}", file=sys.stderr)


def _summary(program: Program, variant: str, played: Played) -> str:
    episode = played.episodes
    lines = [f"return: {episode.returns[0]!s}", f"length: {episode.lengths[0]}"]
    if episode.tasks is not None:
        lines.append(f"task: {episode.tasks[0]}")
    lines += [f"tile: {one_line(name)}" for name in tiles.names(program.variant(variant), episode) if name]
    lines += [f"{fault}: {count[0]}" for fault, count in episode.faults.items() if count[0]]
    drawn = term_draws(program, variant, episode) | other_draws(program, variant, played.columns, played.first_draws)
    if drawn:
        lines.append("draws:")
        lines += [f"  {one_line(label)}: {values[0]!s}" for label, values in drawn.items()]
    return "\n".join(lines)
