"""The three iqduel services, their models and their training: all that needs TensorFlow."""

import os

# TensorFlow reads these once, on import.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # The services may share one GPU.
os.environ["KERAS_BACKEND"] = "tensorflow"
