"""MAML on a point robot. Episodes end early, and every batch still has the shape [task, episode, step]."""

from pathlib import Path

import jax
import jax.numpy as jnp
import optax

import envspec
from envspec.tasks import make_collector, meta_evaluate, sample_tasks

pipeline = envspec.load(Path(__file__).with_name("point.yaml"))
EPISODES, NOISE, INNER_RATE = 20, 0.5, 1.0


def mean_action(params, obs):
    return obs @ params["weights"] + params["bias"]


def policy(params):
    def act(obs, mask, key, carry):
        return mean_action(params, obs) + NOISE * jax.vmap(lambda key: jax.random.normal(key, (2,)))(key), None

    return envspec.Policy(act)


def loss(params, batch):
    """REINFORCE on one task's episodes. `valid` leaves out the steps after an episode's end."""
    to_go = jnp.cumsum(batch.reward[:, ::-1], axis=1)[:, ::-1]
    advantage = (to_go - to_go.mean(axis=0)) / (to_go.std(axis=0) + 1e-6)
    log_probability = -0.5 * jnp.square((batch.action - mean_action(params, batch.obs)) / NOISE).sum(axis=-1)
    return -jnp.mean(advantage * log_probability, where=batch.valid)


def adapt(params, batch):
    return jax.tree.map(lambda value, slope: value - INNER_RATE * slope, params, jax.grad(loss)(params, batch))


explore = make_collector(pipeline, policy, EPISODES)
exploit = make_collector(pipeline, policy, EPISODES, per_task=True)
optimizer = optax.adam(0.05)


@jax.jit
def meta_step(params, optimizer_state, tasks, key):
    first, second = jax.random.split(key)
    before = explore(params, tasks, first)
    adapt_each = jax.vmap(adapt, (None, 0))
    after = exploit(adapt_each(params, before), tasks, second)
    slopes = jax.grad(lambda params: jax.vmap(loss)(adapt_each(params, before), after).mean())(params)
    updates, optimizer_state = optimizer.update(slopes, optimizer_state)
    return optax.apply_updates(params, updates), optimizer_state, after.episodes.returns.mean()


params = {"weights": jnp.zeros((2, 2)), "bias": jnp.zeros(2)}
optimizer_state = optimizer.init(params)
for step in range(101):
    tasks = sample_tasks(pipeline, 20, seed=step)
    params, optimizer_state, adapted_return = meta_step(params, optimizer_state, tasks, jax.random.key(step))
    if step % 20 == 0:
        print(f"step {step:3}: return after adaptation {adapted_return:.2f}")

report = meta_evaluate(pipeline, policy, params, adapt, explore=EPISODES, episodes=20)
report.save("out/maml")
print(report)
