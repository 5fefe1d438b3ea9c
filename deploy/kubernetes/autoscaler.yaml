# Optional: it needs an adapter that offers this Prometheus query as an external metric.
#   githarness_unfinished_runs = sum(max by (state) (githarness_runs_active))
# CPU would be a poor signal, since workers mostly wait for the model.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: githarness-worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: githarness-worker}
  minReplicas: 1
  maxReplicas: 10
  metrics:
    - type: External
      external:
        metric: {name: githarness_unfinished_runs}
        target: {type: AverageValue, averageValue: "2"}
