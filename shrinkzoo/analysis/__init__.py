"""From a `FitResult` to answers. Nothing here runs a method."""
