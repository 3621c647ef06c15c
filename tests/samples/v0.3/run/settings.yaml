num_steps_per_env: 8
obs_groups:
  actor: [policy]
  critic: [policy]
algorithm: {class_name: PPO, gamma: 0.9, entropy_coef: 0.005}
actor:
  class_name: MLPModel
  hidden_dims: [4]
  obs_normalization: false
  distribution_cfg: {class_name: GaussianDistribution, init_std: 0.6}
critic:
  class_name: MLPModel
  hidden_dims: [4]
  obs_normalization: false
