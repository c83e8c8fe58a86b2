apiVersion: v1
kind: Service
metadata:
  name: kst-tutor
  labels: {app.kubernetes.io/name: kst-tutor}
spec:
  selector: {app.kubernetes.io/name: kst-tutor}
  ports:
    - {name: http, port: 6066, targetPort: http}
