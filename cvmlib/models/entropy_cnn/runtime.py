"""Keras and TensorFlow, set up for repeatable fits that share a machine. Import them from here."""

import os
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__

# TensorFlow reads these as it loads. It ignores the share of the cores that joblib gives a worker.
os.environ["KERAS_BACKEND"] = "tensorflow"
if threads := os.environ.get("OMP_NUM_THREADS"):  # a default set here would pass to the workers
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", threads)
os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # having no GPU is logged as an error

# Whatever its log level, it also writes to the process's stderr that it uses oneDNN.
with Path(os.devnull).open("w") as _null, os.fdopen(os.dup(2), "w") as _stderr:
    os.dup2(_null.fileno(), 2)
    try:
        import keras
        import tensorflow as tf
    finally:
        os.dup2(_stderr.fileno(), 2)

# Each fold has its own network, which TensorFlow would warn of as needless retracing.
tf.get_logger().setLevel("ERROR")


def get_dtype_policy() -> str:
    """Return the layers' dtype policy: bfloat16 on a CPU that has it natively, else float32."""
    native = __cpu_features__.get("AVX512BF16") and os.environ["TF_ENABLE_ONEDNN_OPTS"] == "1"
    return "mixed_bfloat16" if native and not tf.config.list_physical_devices("GPU") else "float32"


def reset_session(seed: int) -> None:
    """Free the previous fit's graphs, and make the next fit depend on `seed` alone."""
    keras.utils.clear_session(free_memory=False)
    keras.utils.set_random_seed(seed)
    tf.config.experimental.enable_op_determinism()
