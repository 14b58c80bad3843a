default:
  n_timesteps: 10000
