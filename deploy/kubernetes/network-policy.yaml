# The services speak plain gRPC, so only they and pods labelled as clients may reach them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: iqduel}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/part-of: iqduel}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/part-of: iqduel}}
        - podSelector: {matchLabels: {iqduel-client: "true"}}
