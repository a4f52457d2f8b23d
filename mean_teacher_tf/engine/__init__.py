"""What Keras and tf.distribute need from us, so that the paper's modules stay short."""
