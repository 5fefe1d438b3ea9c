apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [server.yaml, worker.yaml]
images:
  - {name: githarness, newName: registry.example.com/githarness, newTag: latest}  # where you pushed it
