default:
  n_timesteps: 100000

# On these two, no setting tried was clearly better than the defaults.
CartPole-v1:
  n_timesteps: 20000

Acrobot-v1:
  n_timesteps: 50000

MountainCar-v0:
  n_timesteps: 30000
  learning_rate: 1.0
  gamma: 0.98
  lam: 0.95
  visit_halving: 1000

Pendulum-v1:
  n_timesteps: 20000
  learning_rate: 1.5
  gamma: 0.98
  visit_halving: 1000
  exploration_rate: 0.0
