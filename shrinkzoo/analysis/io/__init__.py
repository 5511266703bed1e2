"""A result as a netCDF file, an ArviZ tree or an ONNX model."""
