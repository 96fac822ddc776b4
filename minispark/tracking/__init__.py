"""What a result depends on: code, captured values, input content, and what tasks look at."""
