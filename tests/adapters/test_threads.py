"""`train` gives PyTorch one thread for a small minibatch, and leaves it alone otherwise."""

import pytest
import torch
from helpers import EXAMPLES, cli


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trainer", "config", "is_chosen", "threads"),
    [
        ("sb3", "{n_epochs: 1}", False, 1),
        ("sb3", "{n_epochs: 1}", True, 2),
        ("sb3", "{n_epochs: 1, policy_kwargs: {net_arch: [512, 512]}}", False, 2),
        ("rsl_rl", "{algorithm: {num_learning_epochs: 1}}", False, 1),
        ("rsl_rl", "{algorithm: {num_learning_epochs: 1, num_mini_batches: 1}}", False, 2),
    ],
)
def test_small_networks_train_on_one_thread(trainer, config, is_chosen, threads, tmp_path, monkeypatch):
    if not is_chosen:
        monkeypatch.delenv("OMP_NUM_THREADS")
    (tmp_path / "config.yaml").write_text(config)
    flags = ["--trainer", trainer, "--num-envs", 32, "--config", tmp_path / "config.yaml", "--out", tmp_path / "run"]
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert cli("train", EXAMPLES / "quadruped.yaml", "--steps", 1, *flags).exit_code == 0
        assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
