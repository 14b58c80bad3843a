"""Train an agent on CartPole, evaluate it and save it."""

from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_treegen import TreeGenDQN

model = TreeGenDQN("CartPole-v1", seed=0).learn(progress_bar=True)
mean_return, _ = evaluate_policy(model, make_vec_env("CartPole-v1", seed=1))
model.save("treegen_cartpole")
print(f"Mean return {mean_return:.0f} of 500. Saved to treegen_cartpole.zip.")
