apiVersion: v1
kind: Service
metadata:
  name: tidegate
spec:
  selector: { app.kubernetes.io/name: tidegate }
  ports:
    - { name: proxy, port: 80, targetPort: proxy }
    - { name: check, port: 8081, targetPort: check }
---
# One address for each node, for Prometheus and for gRPC clients that balance by themselves.
apiVersion: v1
kind: Service
metadata:
  name: tidegate-nodes
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: tidegate }
  ports:
    - { name: check, port: 8081, targetPort: check }
    - { name: admin, port: 8082, targetPort: admin }
