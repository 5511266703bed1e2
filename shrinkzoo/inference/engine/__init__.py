"""What the methods are built from: the compiled loop, minibatches, coordinates and starts."""
