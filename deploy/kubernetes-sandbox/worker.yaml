# Lets bubblewrap work in the workers. They stay unprivileged, with no capability.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: githarness-worker
spec:
  template:
    spec:
      hostUsers: false  # Kubernetes unmasks /proc only in a user namespace
      containers:
        - name: worker
          securityContext:
            procMount: Unmasked
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
