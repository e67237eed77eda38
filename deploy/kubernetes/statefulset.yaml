# A StatefulSet only for its volumes: each node's copy of the client records, bans and published
# rules refills a Redis that comes back empty.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tidegate
spec:
  replicas: 3
  serviceName: tidegate-nodes
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: tidegate }
  template:
    metadata:
      labels: { app.kubernetes.io/name: tidegate }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8082"
    spec:
      automountServiceAccountToken: false
      # They would be named TIDEGATE_*, like the program's own variables.
      enableServiceLinks: false
      # 5 s of `drain_delay` and up to 20 s of draining.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: tidegate }
      containers:
        - name: tidegate
          image: tidegate
          envFrom:
            - secretRef: { name: tidegate }
          ports:
            - { name: proxy, containerPort: 8080 }
            - { name: check, containerPort: 8081 }
            - { name: admin, containerPort: 8082 }
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 3
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            # The CPU limit also sets the number of workers. The memory holds the default `max_keys`.
            limits: { cpu: "2", memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            # No subPath: Kubernetes does not update a file mounted that way.
            - { name: config, mountPath: /etc/tidegate, readOnly: true }
            - { name: data, mountPath: /var/lib/tidegate }
      volumes:
        - name: config
          configMap: { name: tidegate }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 2Gi }
