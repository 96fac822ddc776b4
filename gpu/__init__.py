"""GPU operators, the queue in front of each device, and the model that sizes that queue."""
