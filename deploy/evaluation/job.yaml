# One large evaluation. Its calls are spread over the replicas, and a restarted pod resumes it.
apiVersion: batch/v1
kind: Job
metadata: {name: iqduel-evaluation}
spec:
  template:
    metadata: {labels: {iqduel-client: "true"}}
    spec:
      restartPolicy: OnFailure
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      automountServiceAccountToken: false
      containers:
        - name: evaluate
          image: iqduel
          args: [evaluate, --model=hop-cldnn, --full, --spread, --output=/reports/hop-cldnn]
          env:
            - {name: IQDUEL_CLASSIFIER, value: "iqduel-classifier:8500"}
            - {name: IQDUEL_PERTURBATION, value: "iqduel-perturbation:8510"}
            - {name: IQDUEL_GUARD, value: "iqduel-guard:8520"}
          volumeMounts: [{name: reports, mountPath: /reports}]
          resources: {requests: {cpu: "1", memory: 1Gi}, limits: {cpu: "2", memory: 4Gi}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumes:
        - {name: reports, persistentVolumeClaim: {claimName: iqduel-reports}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: iqduel-reports}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 5Gi}}
