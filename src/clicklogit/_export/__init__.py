"""A model for other programs: a table of weights, and the SQL and ONNX that are made from it."""
