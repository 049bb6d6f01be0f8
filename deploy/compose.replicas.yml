# Two replicas each of the perturbation service and the guard, on two host ports each.
services:
  perturbation:
    deploy: {replicas: 2}
    ports: !override ["127.0.0.1:${IQDUEL_PERTURBATION_PORTS:-8510-8511}:8510"]
  guard:
    deploy: {replicas: 2}
    ports: !override ["127.0.0.1:${IQDUEL_GUARD_PORTS:-8520-8521}:8520"]
