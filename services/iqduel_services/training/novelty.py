"""Teaches a guard that an unknown signal is one that lies far from all of the known classes."""

import keras
import numpy as np
from keras import layers

from iqduel.frames import Array
from iqduel_services.models.layers import NearestCluster

_DIMENSIONS = 80
_SHRINKAGE = 0.02
_FAR_SHARE, _ODD_SHARE = 0.015, 0.005
"""Of known frames: those that may be too far from their class, and those taken for an oddity."""
_STEEPNESS = 4.0


def with_distance(judge: keras.Model, features: Array, clusters: Array) -> keras.Model:
    """A network whose output is positive where `judge` is sure, or where no cluster is near.

    The judge knows only the unknown signals that it was shown. The distance, which is
    Mahalanobis's, also tells those that nobody thought of.
    """
    mean, spread = features.mean(axis=0), features.std(axis=0) + 0.05 * features.std()
    standard = (features - mean) / spread
    axes = np.linalg.eigh(np.cov(standard.T))[1][:, -_DIMENSIONS:]
    reduced, kernels, biases = standard @ axes, [], []
    for cluster in np.unique(clusters):
        own = reduced[clusters == cluster]
        covariance = np.cov(own.T, bias=True) + _SHRINKAGE * np.eye(axes.shape[1])
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
        radius = np.quantile(np.linalg.norm((own - own.mean(axis=0)) @ whitening, axis=1), 0.95)
        kernels.append(whitening / max(radius, 1))
        biases.append(-own.mean(axis=0) @ kernels[-1])

    given = keras.Input(features.shape[1:])
    reduce, whiten = layers.Dense(axes.shape[1]), layers.Dense(len(kernels) * axes.shape[1])
    by_cluster = layers.Reshape((len(kernels), axes.shape[1]))(whiten(reduce(given)))
    reduce.set_weights([axes / spread[:, None], -(mean / spread) @ axes])
    whiten.set_weights([np.hstack(kernels), np.concatenate(biases)])

    both = keras.Model(given, [judge(given), NearestCluster()(by_cluster)])
    odd, far = (np.asarray(each) for each in both(features))
    scores = (
        layers.Rescaling(gain, -gain * float(np.quantile(known, 1 - share)))(output)
        for output, known, share, gain in zip(
            both.output, (odd, far), (_ODD_SHARE, _FAR_SHARE), (1.0, _STEEPNESS), strict=True
        )
    )
    return keras.Model(given, layers.Maximum()(list(scores)))
