# The embedded classifier in place of TensorFlow Serving, whose image is for amd64 only.
services:
  classifier:
    image: ${IQDUEL_IMAGE:-iqduel}
    pull_policy: never
    entrypoint: [iqduel]
    command: [serve, classifier]
    read_only: true
    tmpfs: [/tmp]
    stop_grace_period: 25s
    healthcheck:
      test: [CMD, python, -m, iqduel_services.serving.probe, "localhost:8500"]
