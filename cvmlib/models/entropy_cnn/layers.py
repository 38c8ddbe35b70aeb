"""Faster training passes for the two Keras layers that cost most on a CPU."""

from cvmlib.models.entropy_cnn.runtime import keras, tf


class FusedBatchNormalization(keras.layers.BatchNormalization):
    """Batch normalisation of feature maps in one TensorFlow kernel, where Keras 3 uses many."""

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training:
            return super().call(inputs, training=False)
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            inputs, self.gamma.value, self.beta.value, epsilon=self.epsilon
        )
        for moving, value in ((self.moving_mean, mean), (self.moving_variance, variance)):
            moving.assign(self.momentum * moving + (1 - self.momentum) * value)
        return outputs


class ByteDropout(keras.layers.Dropout):
    """Dropout that draws one random byte a unit, not four; the rate is rounded to 256ths."""

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        dropped = round(256 * self.rate)
        if not (training and dropped):
            return inputs
        count = tf.size(inputs)
        seed = tf.cast(self.seed_generator.next(), tf.int32)
        words = tf.random.stateless_uniform([count // 4 + 1], seed, None, None, tf.int32)
        draws = tf.reshape(tf.reshape(tf.bitcast(words, tf.uint8), [-1])[:count], tf.shape(inputs))
        return inputs * (tf.cast(draws >= dropped, inputs.dtype) * (256 / (256 - dropped)))
