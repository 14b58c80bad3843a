default:
  n_timesteps: 100000
