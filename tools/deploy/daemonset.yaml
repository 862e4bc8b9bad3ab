# An agent on each node, for Kubernetes 1.30 or later. Set `image` to your build of the Dockerfile.
# It uses nothing of Kubernetes's API, and only the namespace `monitoring` can reach its port.
apiVersion: v1
kind: Namespace
metadata:
  name: torchtrace
  labels:
    pod-security.kubernetes.io/enforce: privileged  # The only level that allows hostPID.
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: torchtrace
  namespace: torchtrace
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: torchtrace
  template:
    metadata:
      labels:
        app.kubernetes.io/name: torchtrace
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9753"
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/arch: amd64
        kubernetes.io/os: linux
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
      containers:
        - name: torchtrace
          image: torchtrace:0.1.0
          args: [serve, --listen, "0.0.0.0:9753", --output, /var/lib/torchtrace]
          ports:
            - name: metrics
              containerPort: 9753
          readinessProbe:
            httpGet:
              path: /
              port: metrics
            periodSeconds: 30
            timeoutSeconds: 5
          # No limit on CPU: a throttled agent would leave its probes in for too long.
          resources:
            requests:
              cpu: 100m
              memory: 300Mi
            limits:
              memory: 1Gi
          securityContext:
            runAsUser: 0  # Kubernetes gives no other user the capabilities that are added.
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # SYS_NICE is for the thread that takes probes out when the budget is spent. On Debian,
              # Ubuntu and kernels without uprobe_multi, add SYS_ADMIN and DAC_OVERRIDE, and allow
              # privilege escalation, which SYS_ADMIN implies.
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYS_NICE]
            # The runtimes' profiles let it read no process outside a container, and older ones
            # forbid bpf and perf_event_open.
            appArmorProfile:
              type: Unconfined
            seccompProfile:
              type: Unconfined
          volumeMounts:
            - name: cgroups
              mountPath: /sys/fs/cgroup
              readOnly: true
            - name: captures
              mountPath: /var/lib/torchtrace
      volumes:
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
            type: Directory
        - name: captures
          hostPath:
            path: /var/lib/torchtrace
            type: DirectoryOrCreate
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: torchtrace
  namespace: torchtrace
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: metrics
