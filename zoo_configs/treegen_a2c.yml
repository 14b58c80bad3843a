default:
  n_timesteps: 10000

CartPole-v1:
  n_timesteps: 2000

Acrobot-v1:
  n_timesteps: 4000

Pendulum-v1:
  n_timesteps: 2000
