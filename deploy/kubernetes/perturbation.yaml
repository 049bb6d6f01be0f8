apiVersion: apps/v1
kind: Deployment
metadata: {name: iqduel-perturbation}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: iqduel-perturbation}}
  template:
    metadata: {labels: {app.kubernetes.io/name: iqduel-perturbation}}
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      automountServiceAccountToken: false
      enableServiceLinks: false # Their variables would clash with IQDUEL_PERTURBATION_PORT.
      initContainers:
        - name: store
          image: iqduel
          args: [init-store]
          volumeMounts: [{name: models, mountPath: /models}]
          resources: {requests: {cpu: "1", memory: 1Gi}, limits: {cpu: "2", memory: 3Gi}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      containers:
        - name: perturbation
          image: iqduel
          args: [serve, perturbation, --host=0.0.0.0, --insecure, --metrics-port=9100]
          env:
            - {name: IQDUEL_WORKERS, value: "2"}
          ports: [{name: grpc, containerPort: 8510}, {name: metrics, containerPort: 9100}]
          volumeMounts: [{name: models, mountPath: /models, readOnly: true}]
          startupProbe: {grpc: {port: 8510}, periodSeconds: 2, failureThreshold: 90}
          readinessProbe: {grpc: {port: 8510}, periodSeconds: 5, timeoutSeconds: 3}
          livenessProbe: {grpc: {port: 8510}, periodSeconds: 10, timeoutSeconds: 5}
          resources: {requests: {cpu: "2", memory: 1Gi}, limits: {cpu: "4", memory: 3Gi}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumes:
        - {name: models, persistentVolumeClaim: {claimName: iqduel-models}}
---
# Headless, so that clients see every replica and balance over them.
apiVersion: v1
kind: Service
metadata: {name: iqduel-perturbation}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: iqduel-perturbation}
  ports: [{name: grpc, port: 8510}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: iqduel-perturbation}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: iqduel-perturbation}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: iqduel-perturbation}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app.kubernetes.io/name: iqduel-perturbation}}
