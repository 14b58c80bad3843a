default:
  n_timesteps: 100000

# On these three, no setting tried beat the defaults on other seeds.
CartPole-v1:
  n_timesteps: 20000

Acrobot-v1:
  n_timesteps: 50000

MountainCar-v0:
  n_timesteps: 50000

Pendulum-v1:
  n_timesteps: 20000
  learning_rate: 1.5
  gamma: 0.98
  visit_halving: 1000
  exploration_rate: 0.0
