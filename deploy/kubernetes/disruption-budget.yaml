apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kst-tutor
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # a Kafka outage must not block a node's drain
  selector:
    matchLabels: {app.kubernetes.io/name: kst-tutor}
