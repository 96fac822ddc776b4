"""Keeps one queue for each device, shared by the processes of a host, with no process of its own.

`scheduler` decides which task is next, and `tuner` sets how many are served at once. `session`
keeps the scheduler's state in a file, where each client runs it under a lock. Tasks call `client`.
"""

from .client import DeviceSlot, join, turn
from .config import CPU, check_settings
from .folder import tidy

__all__ = ["CPU", "DeviceSlot", "check_settings", "join", "tidy", "turn"]
