"""Linear models with Gaussian noise, in closed form."""
