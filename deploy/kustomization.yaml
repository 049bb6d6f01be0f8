apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - kubernetes/store.yaml
  - kubernetes/classifier.yaml
  - kubernetes/perturbation.yaml
  - kubernetes/guard.yaml
  - kubernetes/network-policy.yaml
labels:
  - pairs: {app.kubernetes.io/part-of: iqduel}
    includeTemplates: true
configMapGenerator:
  - name: iqduel-serving
    files: [serving/batching.config, serving/monitoring.config]
images:
  - {name: iqduel, newTag: 0.1.0} # Set newName to where you pushed the image.
  - {name: tensorflow/serving, newTag: 2.21.0}
