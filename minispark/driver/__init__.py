"""The driver: connects the scheduler to the executors, the clock and the threads of the user."""
