# NVIDIA GPUs for the classifier and the perturbation service. Needs the NVIDIA Container Toolkit.
x-gpu: &gpu
  environment:
    TF_FORCE_GPU_ALLOW_GROWTH: "true"
    IQDUEL_GPU: "true"
  deploy:
    resources:
      reservations:
        devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

services:
  store:
    build:
      args:
        EXTRA_PACKAGES: tensorflow[and-cuda]
  classifier:
    <<: *gpu
    image: tensorflow/serving:${SERVING_GPU_TAG:-2.21.0-gpu}
  perturbation: *gpu
