# HaarFeaturesExtractor under stock PPO: --algo ppo --conf-file ppo_haar.yml
# It scales observations by itself, so there is no `normalize`.
default:
  n_timesteps: 200000
  n_envs: 16
  n_steps: 256
  n_epochs: 4
  gae_lambda: 0.94
  policy_kwargs:
    features_extractor_class: sb3_treegen.HaarFeaturesExtractor
