apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [job.yaml]
images:
  - {name: iqduel, newTag: 0.1.0} # Set newName to where you pushed the image.
