"""One reader a file. Each has `read(config, like) -> Dataset`.

`like` is a checkpoint's preprocessing, when the data is read for a trained model.
"""
