default:
  n_timesteps: 10000

# Four updates a step solve these in fewer steps, and more seconds.
CartPole-v1:
  n_timesteps: 2000
  replay_ratio: 4

Acrobot-v1:
  n_timesteps: 4000
  replay_ratio: 4

MountainCar-v0:
  n_timesteps: 5000
  replay_ratio: 4

Pendulum-v1:
  n_timesteps: 2000
  replay_ratio: 4
