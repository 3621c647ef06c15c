"""The adapter against the real garage. run.sh runs this, in a venv of its own. Nothing here may start Ray."""

import copy
import inspect
import json
import multiprocessing
import pickle
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import garage
import numpy as np
import pytest
import ray
import torch
import yaml
from dowel import tabular
from garage import EpisodeBatch, StepType
from garage.experiment import MetaEvaluator, SnapshotConfig, deterministic, task_sampler
from garage.sampler import DefaultWorker, EnvUpdate, LocalSampler, MultiprocessingSampler
from garage.torch.algos import MAMLPPO, MAMLTRPO, MAMLVPG
from garage.torch.policies import GaussianMLPPolicy
from garage.torch.value_functions import GaussianMLPValueFunction
from garage.trainer import Trainer

import envspec
from envspec import EnvspecError, Pipeline
from envspec.adapters.garage import TaskSampler, Worker
from envspec.compat.garage import end_episode, last_step_timed_out

HERE = Path(__file__).parent
POSITION, GOAL, WIND, WEAR = range(4)
Load = Callable[..., Pipeline]

# garage's own noise, hundreds of times in a run.
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*was not accepted by any output", "ignore:__array_wrap__", "ignore:Enabeling deterministic mode"
)


@pytest.fixture(autouse=True)
def isolated() -> Iterator[None]:
    deterministic.set_seed(0)
    tabular.clear()
    yield
    assert not ray.is_initialized()


@pytest.fixture
def load(tmp_path: Path) -> Load:
    """The point robot's spec, with some keys changed."""
    for name in ("point.yaml", "point_robot.py"):
        shutil.copy(HERE / name, tmp_path)

    def changed(**keys: Any) -> Pipeline:
        (tmp_path / "spec.yaml").write_text(yaml.safe_dump({"version": 1, "extends": "point.yaml", **keys}))
        return envspec.load(tmp_path / "spec.yaml")

    return changed


class Constant:
    """A policy that adds no randomness, so that episodes differ only through the env."""

    def __init__(self, action: Any = (1.0,)) -> None:
        self.action = np.array(action)

    def reset(self, do_resets: Any = None) -> None:
        pass

    def get_action(self, obs: Any) -> tuple[Any, dict[str, Any]]:
        return self.action, {}


class Learner:
    """The least that `MetaEvaluator` asks of an algorithm. It keeps what it is shown."""

    def __init__(self) -> None:
        self.explored: list[EpisodeBatch] = []

    def get_exploration_policy(self) -> Constant:
        return Constant([0.0])

    def adapt_policy(self, policy: Constant, episodes: EpisodeBatch) -> Constant:
        self.explored.append(episodes)
        return Constant([episodes.observations[0, GOAL]])


def local(envs: Any, workers: int = 1, policy: Any = None, length: int = 8, **options: Any) -> LocalSampler:
    return LocalSampler(policy or Constant(), envs, max_episode_length=length, n_workers=workers, **options)


def play(tasks: TaskSampler, episodes: int = 1, **options: Any) -> EpisodeBatch:
    return local(tasks.sample(1), **options).obtain_exact_episodes(episodes, None)


def starts(batch: EpisodeBatch) -> np.ndarray:
    return batch.padded_observations[:, 0]


def goals_by_task(pipeline: Pipeline, split: Any) -> dict[int, float]:
    """As the pipeline's own envs give them."""
    ids = list(pipeline.tasks(split))
    env = pipeline.make_train(len(ids)) if split == "train" else pipeline.make_eval("default", len(ids))
    return dict(zip(ids, env.reset(seed=0, options={"tasks": ids})[0][:, GOAL], strict=True))


def assert_all_new(batch: EpisodeBatch) -> None:
    for column in (POSITION, WIND):
        assert len(set(starts(batch)[:, column])) == len(batch.lengths)


def test_the_types_are_garages_own(load: Load) -> None:
    tasks = TaskSampler(load())
    update = tasks.sample(1)[0]
    assert isinstance(tasks, task_sampler.TaskSampler)
    assert isinstance(update, EnvUpdate)
    assert isinstance(update(), garage.Environment)
    assert update().spec.max_episode_length == 8


def test_sampling_with_and_without_replacement(load: Load) -> None:
    tasks = TaskSampler(load())
    rounds = np.reshape([update.task for update in tasks.sample(24)], (4, 6))
    assert (np.sort(rounds) == np.arange(tasks.n_tasks)).all()
    rounds = np.reshape([update.task for update in tasks.sample(120, with_replacement=True)], (20, 6))
    assert set(rounds.flat) == set(range(6))
    assert (np.sort(rounds) != np.arange(6)).any()


def test_a_variant_gives_its_split_and_its_settings(load: Load) -> None:
    gale = {"split": "train", "randomize": {"wind": {"set": 0.5}}, "episode": {"length": 3}}
    pipeline = load(eval={"gale": gale})
    assert {update.task for update in TaskSampler(pipeline, "default").sample(9)} == {6, 7, 8}
    tasks = TaskSampler(pipeline, "gale")
    assert {update.task for update in tasks.sample(6)} == set(range(6))
    assert tasks.sample(1)[0]().spec.max_episode_length == 3
    assert (play(tasks, length=3).observations[:, WIND] == 0.5).all()


def test_each_worker_plays_its_task_from_fresh_starts(load: Load) -> None:
    pipeline = load()
    tasks, goals = TaskSampler(pipeline), goals_by_task(pipeline, "train")
    sampler, batches = local(tasks.sample(3), workers=3), []
    for _ in range(3):
        updates = tasks.sample(3)
        batches.append(batch := sampler.obtain_exact_episodes(5, None, updates))
        expected = np.repeat([update.task for update in updates], 5 * 8)
        assert (batch.env_infos["task_id"] == expected).all()
        assert (batch.observations[:, GOAL] == [goals[task] for task in expected]).all()
        for name, column in {"goal": GOAL, "wind": WIND, "wear": WEAR}.items():
            np.testing.assert_allclose(batch.env_infos[f"params/{name}"][:, 0], batch.observations[:, column], 1e-6)
    assert_all_new(whole := EpisodeBatch.concatenate(*batches))
    assert len(set(whole.observations[:, WEAR])) == 3  # `per: env` outlasts the updates


@pytest.fixture
def roomy_queues(monkeypatch):
    """garage's worker stops if it finds its queue full, and the sampler then waits for it for ever."""
    make = multiprocessing.Queue

    def without_limit(_size):
        queue = make()
        queue.close = queue.cancel_join_thread  # so that a worker can exit with episodes that nobody reads
        return queue

    monkeypatch.setattr(multiprocessing, "Queue", without_limit)


@pytest.mark.usefixtures("roomy_queues")
@pytest.mark.parametrize("kind", [LocalSampler, MultiprocessingSampler])
@pytest.mark.parametrize("given", ["update", "env", "used env"])
def test_workers_that_share_one_update_replay_nothing(load: Load, kind: Any, given: str) -> None:
    first, second = TaskSampler(load()).sample(2)
    envs = first if given == "update" else first()
    if given == "used env":
        envs.reset()
    sampler = kind(Constant(), envs, max_episode_length=8, n_workers=2, seed=None)
    try:
        batches = [sampler.obtain_exact_episodes(2, Constant(), update) for update in (None, second, second, first)]
    finally:
        sampler.shutdown_worker()
    assert [set(b.env_infos["task_id"]) for b in batches] == [{u.task} for u in (first, second, second, first)]
    assert_all_new(EpisodeBatch.concatenate(*batches))


def test_copies_keep_the_task_and_play_other_episodes(load: Load) -> None:
    update = TaskSampler(load()).sample(1)[0]
    copiers = [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))] * 2
    envs = [update(), update(), *(copier(update)() for copier in copiers)]
    envs[0].reset()
    envs += [copier(envs[0]) for copier in copiers]
    seen = np.array([env.reset()[0] for env in envs])
    assert len(set(seen[:, GOAL])) == 1
    assert len(set(seen[:, POSITION])) == len(envs)


def test_an_update_reaches_a_running_env_without_binding_again(load: Load, tmp_path: Path) -> None:
    first, second = TaskSampler(load()).sample(2)
    env = garage.Wrapper(first())
    env.reset()
    (tmp_path / "point_robot.py").unlink()
    del sys.modules["point_robot"]
    assert pickle.loads(pickle.dumps(second))(env) is env
    env.reset()
    assert env.step(np.ones(1)).env_info["task_id"] == second.task


def test_an_update_replaces_the_env_of_another_sampler(load: Load) -> None:
    pipeline = load()
    train, test = (TaskSampler(pipeline, variant).sample(1)[0] for variant in (None, "default"))
    assert set(local(train).obtain_exact_episodes(1, None, test).env_infos["task_id"]) == {test.task}
    with pytest.raises(EnvspecError, match="would lose its Wrapper"):
        test(garage.Wrapper(train()))


def test_the_seed_fixes_the_episodes_and_no_global_state_moves(load: Load) -> None:
    pipeline, before = load(), pickle.dumps(np.random.get_state())
    runs = [(None, 0), (None, 0), (None, 1), ("default", 0)]
    same, *batches = (play(TaskSampler(pipeline, variant, seed=seed), 4, seed=None) for variant, seed in runs)
    assert (same.observations == batches[0].observations).all()
    assert_all_new(EpisodeBatch.concatenate(*batches))
    assert pickle.dumps(np.random.get_state()) == before


@pytest.mark.parametrize(
    ("kwargs", "worker", "length", "last"),
    [
        ({}, DefaultWorker, 8, StepType.TIMEOUT),
        ({"fails_at": 3}, DefaultWorker, 3, StepType.TERMINAL),
        ({"fails_at": 8}, DefaultWorker, 8, StepType.TERMINAL),
        ({}, Worker, 8, StepType.TIMEOUT),
        ({"fails_at": 3}, Worker, 3, StepType.TERMINAL),
        ({"gives_up_at": 3}, Worker, 3, StepType.TIMEOUT),
    ],
)
def test_step_types(load: Load, kwargs: dict[str, int], worker: Any, length: int, last: StepType) -> None:
    batch = play(TaskSampler(load(env={"kwargs": kwargs})), 2, worker_class=worker)
    assert list(batch.lengths) == [length] * 2
    assert list(batch.step_types) == [StepType.FIRST, *[StepType.MID] * (length - 2), last] * 2
    if last is StepType.TIMEOUT:  # what a value function bootstraps from
        assert batch.last_observations[-1, POSITION] > batch.observations[-1, POSITION]


def test_stepping_past_a_truncation_names_the_worker_that_stops(load: Load) -> None:
    with pytest.raises(EnvspecError, match=r"truncated at step 3.*worker_class"):
        play(TaskSampler(load(env={"kwargs": {"gives_up_at": 3}})))


def test_infos_stack_over_episodes_of_unequal_length(load: Load) -> None:
    tasks = TaskSampler(load(env={"kwargs": {"reach": 0.1}}, rewards={"scale": 2}))
    batch = local(tasks.sample(6), workers=6).obtain_exact_episodes(2, None)
    assert len(set(batch.lengths)) > 1
    infos, arrived = batch.padded_env_infos, [episode.terminals[-1] for episode in batch.split()]
    assert all(values.shape[:2] == (12, 8) for values in infos.values())
    assert list(infos["success"].any(1)) == list(infos["metrics/success"].sum(1)) == arrived
    np.testing.assert_allclose(2 * infos["episode_return"].sum(1), batch.padded_rewards.sum(1))


def test_train_only_wrappers_are_in_training_only(load: Load) -> None:
    pipeline = load(wrappers=[{"name": "bonus", "factory": "point_robot:with_bonus", "train_only": True}])
    assert play(TaskSampler(pipeline)).rewards.min() > 50
    assert play(TaskSampler(pipeline, "default")).rewards.max() <= 0


def test_a_trial_outlasts_the_same_update_and_ends_with_another(load: Load) -> None:
    pipeline = load(tasks={"episodes": 3}, observations={"policy": {"terms": [{"name": "done", "from": "done"}]}})
    first, second = TaskSampler(pipeline).sample(2)
    sampler = local(first)
    batches = [sampler.obtain_exact_episodes(1, None, update) for update in [first] * 5 + [second] * 2]
    assert [batch.observations[0, 0] for batch in batches] == [0, 1, 1, 0, 1, 0, 1]


def test_listed_tasks_and_discrete_actions(load: Load) -> None:
    pipeline = load(
        env={"kwargs": {"actions": "discrete"}},
        randomize={"goal": None},
        tasks={"from": "point_robot:goals", "train": None, "test": None, "seed": None},
    )
    tasks = TaskSampler(pipeline, "default")
    assert tasks.sample(1)[0]().action_space.n == 2
    assert (play(tasks, policy=Constant(1)).observations[:, GOAL] == -0.75).all()


@pytest.mark.parametrize("variant", [None, "default"])
def test_given_statistics_stay_frozen_in_every_worker(load: Load, variant: str | None) -> None:
    terms = [{"name": "all", "from": "obs"}]
    groups = {"policy": {"normalize": {"clip": 1e6}, "terms": terms}, "critic": {"terms": terms}}
    pipeline = load(observations=groups)
    warm_up = pipeline.make_train(16)
    warm_up.reset(seed=0)
    seen = {}
    for group in groups:
        tasks = TaskSampler(pipeline, variant, stats=warm_up.stats, group=group)
        seen[group] = local(tasks.sample(2), workers=2).obtain_exact_episodes(3, None).observations
    moments = warm_up.stats.observations["policy"]
    expected = (seen["critic"] - moments.mean) / np.sqrt(moments.variance + 1e-8)
    np.testing.assert_allclose(seen["policy"], expected, rtol=1e-5)


ALL = {"terms": [{"name": "all", "from": "obs"}]}


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ({"observations": {"policy": ALL | {"normalize": True}}}, {}, "pass frozen ones as stats="),
        ({"observations": {"policy": ALL, "critic": ALL}}, {}, "group= with one of critic, policy"),
        ({"rewards": {"normalize": {"gamma": 0.9}}}, {}, "use rewards.scale"),
        ({"env": {"kwargs": {"actions": "discrete"}}, "actions": {"mask": {"from": "info.legal"}}}, {}, "actions.mask"),
        ({"env": {"kwargs": {"actions": "multi_discrete"}}}, {}, "the actions are MultiDiscrete"),
        ({"episode": None}, {}, "set episode.length"),
        ({"tasks": None, "randomize": None}, {}, "no `tasks`"),
        ({}, {"variant": "defualt"}, "did you mean 'default'"),
        ({}, {"group": "critic"}, "no group 'critic'"),
        ({}, {"seed": -1}, "seed must be"),
        ({}, {"stats": "stats.npz"}, "must be an envspec.Stats"),
    ],
)
def test_what_cannot_work_is_refused(load: Load, keys: Any, options: Any, message: str) -> None:
    pipeline = load(**keys)
    with pytest.raises(EnvspecError, match=message):
        TaskSampler(pipeline, **options)


def test_rendering(load: Load) -> None:
    env = TaskSampler(load(), render_mode="ansi").sample(1)[0]()
    with pytest.raises(EnvspecError, match="needs a reset"):
        env.render("ansi")
    position = env.reset()[0][POSITION]
    assert env.render("ansi") == f"at {position:.2f}"
    with pytest.raises(EnvspecError, match="render_mode='human'"):
        env.visualize()


def test_importing_without_garage_says_what_is_missing() -> None:
    code = "import sys; sys.modules.update(akro=None, garage=None); import envspec.adapters.garage"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "EnvspecError: this needs garage" in result.stderr


def meta_evaluator(pipeline: Pipeline, explore: int) -> MetaEvaluator:
    names = [str(task) for task in range(9)]  # garage logs a row for each name, and finds it by the task's id
    tasks = TaskSampler(pipeline, "default")
    return MetaEvaluator(test_task_sampler=tasks, n_exploration_eps=explore, test_task_names=names)


def evaluated_tasks() -> set[int]:
    return {task for task in range(9) if tabular.as_dict[f"MetaTest/{task}/NumEpisodes"]}


class RecordingSampler(LocalSampler):
    counts: tuple[tuple[int, int], ...] = ()  # the task and the number of episodes of each batch

    def obtain_samples(self, *args: Any, **kwargs: Any) -> EpisodeBatch:
        batch = super().obtain_samples(*args, **kwargs)
        (task,) = set(batch.env_infos["task_id"])
        self.counts += ((task, len(batch.lengths)),)
        return batch


def test_the_meta_evaluator_sees_only_test_tasks(load: Load) -> None:
    pipeline, learner = load(env={"kwargs": {"reach": 0.1}}), Learner()
    evaluator = meta_evaluator(pipeline, explore=4)
    for _ in range(2):
        evaluator.evaluate(learner, test_episodes_per_task=3)
    goals = goals_by_task(pipeline, "test")
    assert set(goals.values()).isdisjoint(goals_by_task(pipeline, "train").values())
    seen = [(*set(batch.env_infos["task_id"]), *set(batch.observations[:, GOAL])) for batch in learner.explored]
    assert sorted(seen) == sorted([*goals.items()] * 2)
    assert_all_new(EpisodeBatch.concatenate(*learner.explored))
    assert evaluated_tasks() == set(goals)
    assert "MetaTest/Average/SuccessRate" in tabular.as_dict


@pytest.mark.parametrize("algorithm", [MAMLPPO, MAMLTRPO, MAMLVPG])
def test_maml_trains_and_resumes_though_episode_counts_differ(
    load: Load, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, algorithm: Any
) -> None:
    monkeypatch.setattr(np, "bool8", np.bool_, raising=False)  # garage's Trainer uses this name, which NumPy 2 dropped
    pipeline = load(env={"kwargs": {"reach": 0.3}})
    tasks = TaskSampler(pipeline)
    env = tasks.sample(1)[0]()
    policy = GaussianMLPPolicy(env.spec, hidden_sizes=(8,))
    before = torch.nn.utils.parameters_to_vector(policy.parameters()).detach().clone()
    sampler = RecordingSampler(policy, env, max_episode_length=8, n_workers=2)
    maml = algorithm(
        env=env,
        policy=policy,
        value_function=GaussianMLPValueFunction(env.spec, hidden_sizes=(8,)),
        sampler=sampler,
        task_sampler=tasks,
        meta_batch_size=6,
        inner_lr=0.1,  # garage fails on its own default
        meta_evaluator=meta_evaluator(pipeline, explore=2),
    )
    snapshots = SnapshotConfig(str(tmp_path / "run"), "last", 1)
    trainer = Trainer(snapshots)
    trainer.setup(maml, env)
    trainer.enable_logging = False  # which would clear the table
    assert np.isfinite(trainer.train(n_epochs=2, batch_size=32))

    after = torch.nn.utils.parameters_to_vector(policy.parameters())
    assert after.isfinite().all()
    assert not after.equal(before)
    assert {task for task, _ in sampler.counts} == set(pipeline.tasks("train"))
    assert evaluated_tasks() == set(pipeline.tasks("test"))
    assert len({count for _, count in sampler.counts}) > 1

    if algorithm is not MAMLTRPO:  # garage's optimizer for it does not survive a pickle under torch 2
        trainer = Trainer(snapshots)
        trainer.restore(snapshots.snapshot_dir)
        assert np.isfinite(trainer.resume(n_epochs=3))


def test_the_private_names_of_garages_worker_still_end_an_episode(load: Load) -> None:
    worker = DefaultWorker(seed=0, max_episode_length=8, worker_number=0)
    worker.update_agent(Constant())
    worker.update_env(TaskSampler(load(episode={"length": 2})).sample(1)[0])
    worker.start_episode()
    assert [(worker.step_episode(), last_step_timed_out(worker)) for _ in range(2)] == [(False, False), (False, True)]
    end_episode(worker)
    batch = worker.collect_episode()
    assert batch.lengths.tolist() == [2]
    assert batch.last_observations[0, POSITION] > batch.observations[-1, POSITION]


def test_what_the_first_release_pickled_goes_on_with_the_same_tasks_and_episodes() -> None:
    pickles = HERE.parent / "samples/v1/pickles"
    old = pickle.loads((pickles / "garage.pkl").read_bytes())
    stored = json.loads((pickles / "garage_values.json").read_text())
    updates = old["sampler"].sample(4)
    assert [update.task for update in updates] == stored["tasks"]
    envs = [updates[0](), old["update"](), old["env"]]
    np.testing.assert_allclose([env.reset()[0] for env in envs], stored["first_observations"], rtol=1e-5)
    assert old["worker_class"] is Worker


def test_the_public_surface_is_as_promised():
    assert envspec.adapters.garage.__all__ == ["EnvUpdate", "Environment", "TaskSampler", "Worker"]
    arguments = ["pipeline", "variant", "seed", "stats", "group", "render_mode"]
    assert list(inspect.signature(TaskSampler).parameters) == arguments
