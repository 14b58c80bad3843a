"""What the algorithms share: planning, the model's training, replay, exploration and saving."""
