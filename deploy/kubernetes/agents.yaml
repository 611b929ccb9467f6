# Slots and memory follow the limits. A GPU serves only to check images: without its three lines, agents run anywhere.
apiVersion: apps/v1
kind: Deployment
metadata: { name: kfarm-agent }
spec:
  replicas: 4
  selector: { matchLabels: { app: kfarm-agent } }
  template:
    metadata: { labels: { app: kfarm-agent } }
    spec:
      nodeSelector: { nvidia.com/gpu.present: "true" }
      tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
      # SIGTERM drains an agent.
      terminationGracePeriodSeconds: 600
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: agent
          image: kfarm:0.1.0
          args: [agent, --coordinator, "https://kfarm:7420", --metrics, "0.0.0.0:7424"]
          env:
            - { name: KFARM_AGENT_TOKEN, valueFrom: { secretKeyRef: { name: kfarm-tokens, key: agent } } }
            - { name: KFARM_TLS_CA, value: /tls/ca.crt }
            - { name: KFARM_LOG_FORMAT, value: json }
          ports: [{ name: metrics, containerPort: 7424 }]
          livenessProbe: { httpGet: { path: /healthz, port: metrics } }
          readinessProbe: { httpGet: { path: /readyz, port: metrics } }
          resources:
            limits:
              cpu: "16"
              memory: 32Gi
              nvidia.com/gpu: "1"
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: cache, mountPath: /var/lib/kfarm }
            - { name: tmp, mountPath: /tmp }
            - { name: tls, mountPath: /tls, readOnly: true }
      volumes:
        - { name: cache, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        - { name: tls, secret: { secretName: kfarm-tls, items: [{ key: ca.crt, path: ca.crt }] } }
