"""The COStream compiler."""
