"""Writes a model as a SavedModel that TensorFlow Serving can load."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_log_pb2

from iqduel_services.models.folder import save_model
from iqduel_services.models.model import Model
from iqduel_services.models.version import EXTRAS


def export(name: str, model: Model, folder: Path) -> None:
    """`ExportArchive` is the one way to export Keras 3 that the server's v1 session can run."""
    card = model.card.to_json()

    def predict(iq: tf.Tensor) -> dict[str, tf.Tensor]:
        logits = model.classifier(iq, training=False)
        return {"logits": logits, "probabilities": tf.nn.softmax(logits)}

    def describe(rows: tf.Tensor) -> dict[str, tf.Tensor]:
        # A batching server needs the batch dimension in every signature.
        return {"card": tf.fill(tf.shape(rows), card)}

    def recognise(words: tf.Tensor) -> dict[str, tf.Tensor]:
        asked = tf.reduce_sum(tf.cast(words, tf.int64) * (1 << np.array([0, 16, 32, 48])), axis=1)
        known = tf.constant(np.append(model.training_fingerprints, np.iinfo(np.int64).max))
        return {
            "seen": tf.cast(tf.gather(known, tf.searchsorted(known, asked)) == asked, tf.float32)
        }

    archive = keras.export.ExportArchive()
    archive.track(model.classifier)
    frames = tf.TensorSpec((None, model.card.frame_length, 2), tf.float32, "iq")
    archive.add_endpoint("serving_default", predict, [frames])
    archive.add_endpoint("card", describe, [tf.TensorSpec((None,), tf.float32, "rows")])
    archive.add_endpoint("seen", recognise, [tf.TensorSpec((None, 4), tf.float32, "words")])
    archive.write_out(str(folder), verbose=False)

    save_model(model, folder / EXTRAS)
    request = predict_pb2.PredictRequest(model_spec={"name": name})
    request.inputs["iq"].CopyFrom(tf.make_tensor_proto(np.ones((1, *frames.shape[1:]), np.float32)))
    log = prediction_log_pb2.PredictionLog(predict_log={"request": request})
    with tf.io.TFRecordWriter(str(folder / EXTRAS / "tf_serving_warmup_requests")) as warm_up:
        warm_up.write(log.SerializeToString())
