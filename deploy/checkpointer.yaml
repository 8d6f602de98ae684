# The checkpointer for a cluster that Keelson did not build, such as kubeadm's. A Keelson cluster has its own.
# Put the image's tag in place of VERSION; docs/checkpointer.md says how to get the image.
# It works with each kubelet's own credentials, so it needs no RBAC.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: keelson-checkpointer
  namespace: kube-system
  labels: {k8s-app: keelson-checkpointer}
spec:
  selector:
    matchLabels: {k8s-app: keelson-checkpointer}
  template:
    metadata:
      labels: {k8s-app: keelson-checkpointer}
      # Its own checkpoint is what activates the others after a boot with no API.
      annotations: {keelson.dev/checkpoint: "true"}
    spec:
      hostNetwork: true
      dnsPolicy: Default
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      securityContext:
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: checkpointer
          image: localhost/keelson:VERSION
          imagePullPolicy: IfNotPresent
          # There are no probes, because either this pod or its checkpoint only waits for the lock.
          command: [/usr/local/bin/checkpointer]
          args:
            - --lock-file=/var/run/lock/pod-checkpointer.lock
            - --kubeconfig=/etc/kubernetes/kubelet.conf
            - --container-runtime-endpoint=unix:///run/containerd/containerd.sock
            - --checkpoint-grace-period=1m
            - --host-root=/host
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # A checkpoint's files keep their owners and modes.
            capabilities: {drop: [ALL], add: [CHOWN, DAC_OVERRIDE, FOWNER]}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          volumeMounts:
            - {name: kubernetes, mountPath: /etc/kubernetes}
            - {name: records, mountPath: /var/lib/keelson}
            - {name: lock, mountPath: /var/run/lock}
            # kubeadm's kubelet.conf names a certificate in here.
            - {name: kubelet-pki, mountPath: /var/lib/kubelet/pki, readOnly: true}
            # The directory, because the socket is replaced when the runtime restarts.
            - {name: runtime, mountPath: /run/containerd, mountPropagation: HostToContainer}
            # To sync the file system that holds the runtime's images.
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
      volumes:
        - name: kubernetes
          hostPath: {path: /etc/kubernetes, type: Directory}
        - name: records
          hostPath: {path: /var/lib/keelson, type: DirectoryOrCreate}
        - name: lock
          hostPath: {path: /run/lock, type: DirectoryOrCreate}
        - name: kubelet-pki
          hostPath: {path: /var/lib/kubelet/pki, type: Directory}
        - name: runtime
          hostPath: {path: /run/containerd, type: Directory}
        - name: host
          hostPath: {path: /, type: Directory}
