"""Writes a model as a SavedModel that TensorFlow Serving can load."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import predict_pb2, prediction_log_pb2

from iqduel.errors import InvalidInput
from iqduel_services.models.folder import save_model
from iqduel_services.models.frozen import frozen
from iqduel_services.models.model import Model
from iqduel_services.models.programs.program import holds_program
from iqduel_services.models.programs.tensorflow_graph import TensorFlowProgram
from iqduel_services.models.version import EXTRAS


def export(name: str, model: Model, folder: Path) -> None:
    """`ExportArchive` is the one way to export Keras 3 that the server's v1 session can run."""
    card, network = model.card.to_json(), _for_any_cpu(model)

    def predict(iq: tf.Tensor) -> dict[str, tf.Tensor]:
        logits = network(iq)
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

    stored = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    if needs := _special_needs(stored.meta_graphs[0].graph_def):
        raise InvalidInput(
            f"TensorFlow Serving could not run this model on a CPU: it needs {needs}"
        )

    save_model(model, folder / EXTRAS)
    request = predict_pb2.PredictRequest(model_spec={"name": name})
    request.inputs["iq"].CopyFrom(tf.make_tensor_proto(np.ones((1, *frames.shape[1:]), np.float32)))
    log = prediction_log_pb2.PredictionLog(predict_log={"request": request})
    with tf.io.TFRecordWriter(str(folder / EXTRAS / "tf_serving_warmup_requests")) as warm_up:
        warm_up.write(log.SerializeToString())


def _for_any_cpu(model: Model) -> Callable[[tf.Tensor], tf.Tensor]:
    shape = model.card.frame_length, 2
    network = frozen(model.classifier) if holds_program(model.classifier) else model.classifier
    own = partial(network, training=False)
    traced = tf.function(own, autograph=False).get_concrete_function(tf.TensorSpec((None, *shape)))
    if not _special_needs(traced.graph.as_graph_def()):
        return own
    program = TensorFlowProgram.traced(lambda inputs: own(inputs[0]), [shape]).baked()
    return lambda iq: program([iq])[1]


def _special_needs(graph: GraphDef) -> str:
    """What the official server lacks. One model that needs it would keep it from starting."""
    functions = graph.library.function
    nodes = [*graph.node, *(node for function in functions for node in function.node_def)]
    if any(each.attr["_XlaMustCompile"].b for each in (*nodes, *functions)):
        return "XLA"
    is_first = (n for n in nodes if n.attr["data_format"].s == b"NCHW" and n.op != "BiasAdd")
    special = (
        node for node in nodes if node.op.startswith(("Cudnn", "Xla")) or "PyFunc" in node.op
    )
    return next((f"the operation {node.op}" for node in (*special, *is_first)), "")
