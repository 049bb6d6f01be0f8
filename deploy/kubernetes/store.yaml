apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: iqduel-models}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 2Gi}}
