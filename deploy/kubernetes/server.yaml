apiVersion: apps/v1
kind: Deployment
metadata:
  name: githarness-server
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: githarness, app.kubernetes.io/component: server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: githarness, app.kubernetes.io/component: server}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # they would add GITHARNESS_* variables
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
        - name: server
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
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 60  # migrations run first
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: githarness
spec:
  selector: {app.kubernetes.io/name: githarness, app.kubernetes.io/component: server}
  ports:
    - {name: http, port: 8000, targetPort: http}
