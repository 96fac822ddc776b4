"""An executor's side of a shuffle: dividing rows among partitions, and opening one partition."""
