"""Plays the episodes of a session of `envspec play`, and those of an evaluation to compare them with."""

import envspec
from envspec.evaluation.playing import player_of
from envspec.play.session import Session
from envspec.stats.statistics import fresh_stats


def started(pipeline, policy, variant="default", seed=0):
    session = Session(pipeline, variant, player_of(pipeline, policy, fresh_stats(pipeline.layout)), seed)
    session.start(0)
    return session


def finish(session):
    while not session.ending:
        session.step()
    return session.ending


def outcomes(session, count):
    """The return and the length of the session's episode and of those after it."""
    found = []
    for _ in range(count):
        ending = finish(session)
        found.append((ending.episode_return, ending.length))
        session.next_episode()
    return found


def evaluated(pipeline, policy, variant, count, seed=0):
    report = envspec.evaluate(pipeline, policy, count, seed, fresh_stats(pipeline.layout), [variant], num_envs=1)
    (result,) = report.results["policy"].values()
    return list(zip(result.episodes.returns.tolist(), result.episodes.lengths.tolist(), strict=True))
