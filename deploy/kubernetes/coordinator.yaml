# Needs the secrets kfarm-tokens (keys client and agent) and kfarm-tls (tls.crt, tls.key and ca.crt, for the name kfarm
# and for the name that clients use). One coordinator needs no Redis. Several need one, and a store that they share.
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: kfarm }
spec:
  serviceName: kfarm
  selector: { matchLabels: { app: kfarm } }
  template:
    metadata: { labels: { app: kfarm } }
    spec:
      automountServiceAccountToken: false
      # Their variables would start with KFARM_.
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: coordinator
          image: kfarm:0.1.0
          args: [coordinator, --listen, "0.0.0.0:7420", --tls-cert, /tls/tls.crt, --tls-key, /tls/tls.key, --metrics, "0.0.0.0:7423", --dashboard]
          env:
            - { name: KFARM_TOKEN, valueFrom: { secretKeyRef: { name: kfarm-tokens, key: client } } }
            - { name: KFARM_AGENT_TOKEN, valueFrom: { secretKeyRef: { name: kfarm-tokens, key: agent } } }
            - { name: KFARM_LOG_FORMAT, value: json }
          ports: [{ name: grpc, containerPort: 7420 }, { name: metrics, containerPort: 7423 }]
          livenessProbe: { httpGet: { path: /healthz, port: metrics } }
          readinessProbe: { httpGet: { path: /readyz, port: metrics } }
          resources: { requests: { cpu: "2", memory: 4Gi }, limits: { memory: 4Gi } }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts: [{ name: store, mountPath: /var/lib/kfarm }, { name: tls, mountPath: /tls, readOnly: true }]
      volumes: [{ name: tls, secret: { secretName: kfarm-tls } }]
  volumeClaimTemplates:
    - metadata: { name: store }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 60Gi } } }
---
apiVersion: v1
kind: Service
metadata: { name: kfarm }
spec:
  selector: { app: kfarm }
  ports: [{ name: grpc, port: 7420 }]
