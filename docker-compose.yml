# docs/deploy.md explains this file and its overrides in deploy/.
name: iqduel

x-logging: &logging
  driver: json-file
  options: {max-size: 10m, max-file: "3"}

x-iqduel: &iqduel
  image: ${IQDUEL_IMAGE:-iqduel}
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  logging: *logging

x-server: &server
  <<: *iqduel
  restart: unless-stopped
  stop_grace_period: 25s
  volumes: [models:/models:ro]
  environment: &environment
    IQDUEL_HOST: 0.0.0.0
    # Only this project's network and the host's loopback reach the ports.
    IQDUEL_INSECURE: "true"
    IQDUEL_METRICS_PORT: "9100"
    IQDUEL_CLASSIFIER: classifier:8500

x-probe: &probe
  interval: 5s
  timeout: 5s
  retries: 3
  start_period: 120s

services:
  store:
    <<: *iqduel
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args:
        BASE_IMAGE: ${IQDUEL_BASE_IMAGE:-python:3.11-slim}
        PIP_OPTIONS: ${IQDUEL_PIP_OPTIONS:-}
    pull_policy: build
    command: [init-store]
    volumes: [models:/models]

  classifier:
    image: tensorflow/serving:${SERVING_TAG:-2.21.0}
    # The image's own entry point is a script that would swallow SIGTERM.
    entrypoint: [tensorflow_model_server]
    command:
      - --port=8500
      - --rest_api_port=8501
      - --model_config_file=/models/models.config
      - --model_config_file_poll_wait_seconds=2
      - --enable_batching=true
      - --batching_parameters_file=/config/batching.config
      - --monitoring_config_file=/config/monitoring.config
      - --enable_model_warmup=true
      - --enable_grpc_healthcheck_service=true
      - --grpc_max_threads=128
      - --max_num_load_retries=0
      # Clients look up new replicas only on reconnecting.
      - --grpc_channel_arguments=grpc.max_connection_age_ms=60000
    # For the embedded override. They are here so that it and the TLS one can come in either order.
    environment: *environment
    init: true
    user: "10001"
    cap_drop: [ALL]
    restart: unless-stopped
    logging: *logging
    # Without nocopy, Docker would fill an empty volume from this image, and give it to root.
    volumes: ["models:/models:ro,nocopy", ./deploy/serving:/config:ro]
    # It has no authentication, and its gRPC port can reload its configuration.
    ports: ["127.0.0.1:${IQDUEL_CLASSIFIER_PORT:-8500}:8500"]
    depends_on:
      store: {condition: service_completed_successfully}
    healthcheck:
      <<: *probe
      # The image has bash, but no curl, wget or Python.
      test:
        - CMD
        - bash
        - -c
        - >-
          exec 3<>/dev/tcp/127.0.0.1/8501
          && printf 'GET /v1/models/fixed-cnn HTTP/1.0\r\n\r\n' >&3
          && grep -q AVAILABLE <&3

  perturbation:
    <<: *server
    command: [serve, perturbation]
    ports: ["127.0.0.1:${IQDUEL_PERTURBATION_PORT:-8510}:8510"]
    depends_on:
      store: {condition: service_completed_successfully}
    healthcheck:
      <<: *probe
      test: [CMD, python, -m, iqduel_services.serving.probe, "localhost:8510"]

  guard:
    <<: *server
    command: [serve, guard]
    ports: ["127.0.0.1:${IQDUEL_GUARD_PORT:-8520}:8520"]
    depends_on:
      classifier: {condition: service_healthy}
    healthcheck:
      <<: *probe
      test: [CMD, python, -m, iqduel_services.serving.probe, "localhost:8520"]

volumes:
  models:
