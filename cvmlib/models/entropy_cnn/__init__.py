"""The entropy-filter CNN of Makaremi et al. (2019), in Keras on TensorFlow."""
