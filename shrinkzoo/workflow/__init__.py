"""From a user's call to a `Fit`."""
