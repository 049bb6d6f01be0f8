apiVersion: apps/v1
kind: Deployment
metadata: {name: iqduel-classifier}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: iqduel-classifier}}
  template:
    metadata: {labels: {app.kubernetes.io/name: iqduel-classifier}}
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      automountServiceAccountToken: false
      enableServiceLinks: false # Their variables would clash with IQDUEL_CLASSIFIER_PORT.
      initContainers:
        - name: store
          image: iqduel
          args: [init-store]
          volumeMounts: [{name: models, mountPath: /models}]
          resources: {requests: {cpu: "1", memory: 1Gi}, limits: {cpu: "2", memory: 3Gi}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      containers:
        - name: classifier
          image: tensorflow/serving
          command: [tensorflow_model_server]
          args:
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
            - --grpc_channel_arguments=grpc.max_connection_age_ms=60000
          ports: [{name: grpc, containerPort: 8500}, {name: metrics, containerPort: 8501}]
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: config, mountPath: /config}
          startupProbe: {grpc: {port: 8500}, periodSeconds: 2, failureThreshold: 90}
          readinessProbe: {grpc: {port: 8500}, periodSeconds: 5, timeoutSeconds: 3}
          livenessProbe: {grpc: {port: 8500}, periodSeconds: 10, timeoutSeconds: 5}
          resources: {requests: {cpu: "2", memory: 1Gi}, limits: {cpu: "4", memory: 3Gi}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumes:
        - {name: models, persistentVolumeClaim: {claimName: iqduel-models}}
        - {name: config, configMap: {name: iqduel-serving}}
---
# Headless, so that clients see every replica and balance over them.
apiVersion: v1
kind: Service
metadata: {name: iqduel-classifier}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: iqduel-classifier}
  ports: [{name: grpc, port: 8500}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: iqduel-classifier}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: iqduel-classifier}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: iqduel-classifier}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app.kubernetes.io/name: iqduel-classifier}}
