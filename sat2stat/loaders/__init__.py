"""Networks and data, from the objects and files that people have.

`training` is the way in for a model with its objective. It calls `sklearn_model`, `torch_module`,
or `weights` for a file. `tables` reads data sets, and `direction_file` directions.
"""
