# Mutual TLS for all three services. It needs compose.embedded.yml too; docs/deploy.md says why.
# IQDUEL_TLS_DIR holds ca.pem, server.pem and server.key, readable by user 10001.
x-tls: &tls
  volumes: ["${IQDUEL_TLS_DIR:?name the folder that holds the certificates}:/tls:ro"]
  environment:
    IQDUEL_INSECURE: "false"
    IQDUEL_CERT: /tls/server.pem
    IQDUEL_KEY: /tls/server.key
    IQDUEL_CLIENT_CA: /tls/ca.pem
    # The guard and the health checks are clients too.
    IQDUEL_TLS_CA: /tls/ca.pem
    IQDUEL_TLS_CERT: /tls/server.pem
    IQDUEL_TLS_KEY: /tls/server.key

services:
  classifier: *tls
  perturbation: *tls
  guard: *tls
