# No `replicas`, so that applying this again keeps what `kubectl scale` or the autoscaler chose.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: githarness-worker
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: githarness, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: githarness, app.kubernetes.io/component: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # they would add GITHARNESS_* variables
      terminationGracePeriodSeconds: 300  # a run that takes longer is taken up by another worker
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
      containers:
        - name: worker
          image: githarness
          envFrom:
            - secretRef: {name: githarness}
            - secretRef: {name: githarness-app, optional: true}
          env:  # named, so that no pod starts without them and falls back on a SQLite file of its own
            - name: GITHARNESS_SERVER_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: githarness, key: GITHARNESS_SERVER_DATABASE_URL}
            - name: GITHARNESS_SERVER_REDIS_URL
              valueFrom:
                secretKeyRef: {name: githarness, key: GITHARNESS_SERVER_REDIS_URL}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          args: [worker]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 10Gi}  # two runs at once, each with a sandbox of up to 4 GiB
