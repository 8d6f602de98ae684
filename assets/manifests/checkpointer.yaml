apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: checkpointer
  namespace: kube-system
  labels: {k8s-app: checkpointer}
spec:
  selector:
    matchLabels: {k8s-app: checkpointer}
  template:
    metadata:
      labels: {k8s-app: checkpointer}
    spec:
      {{- template "pod"}}
      containers:
        - name: checkpointer
          image: {{quote .Images.Keelson}}
          command: [/keelson/baton, /usr/local/bin/checkpointer]
          args:
            - --kubeconfig=/etc/kubernetes/kubelet.conf
            - --container-runtime-endpoint=unix:///run/containerd/containerd.sock
            - --host-root=/host
          {{- template "container" "checkpointer"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The runtime's default profile is denied the host's D-Bus, by which the kubelet is restarted.
            appArmorProfile: {type: Unconfined}
            # A checkpoint's files keep their owners and modes.
            capabilities: {drop: [ALL], add: [CHOWN, DAC_OVERRIDE, FOWNER]}
          resources:
            requests: {cpu: 25m, memory: 32Mi}
          volumeMounts:
            - {name: baton, mountPath: /keelson, readOnly: true}
            - {name: baton-boards, mountPath: /run/keelson}
            - {name: keelson, mountPath: /var/lib/keelson}
            - {name: kubernetes, mountPath: /etc/kubernetes}
            # Mounted by itself, because it is a link when the kubelet reads another directory.
            - {name: manifests, mountPath: /etc/kubernetes/manifests}
            - {name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: HostToContainer}
            - {name: runtime, mountPath: /run/containerd, mountPropagation: HostToContainer}
            # To delete the data of a member that etcd has removed.
            - {name: etcd, mountPath: /var/lib/etcd}
            # To sync the runtime's file system, read failed containers' logs and check what checkpoints mount.
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
      volumes:
        {{- template "baton-volume" .}}
        - name: baton-boards
          hostPath: {path: /run/keelson, type: DirectoryOrCreate}
        - name: keelson
          hostPath: {path: /var/lib/keelson, type: Directory}
        - name: kubernetes
          hostPath: {path: /etc/kubernetes, type: Directory}
        - name: manifests
          hostPath: {path: /etc/kubernetes/manifests, type: DirectoryOrCreate}
        - name: kubelet
          hostPath: {path: /var/lib/kubelet, type: Directory}
        - name: runtime
          hostPath: {path: /run/containerd, type: Directory}
        - name: etcd
          hostPath: {path: /var/lib/etcd, type: DirectoryOrCreate}
        - name: host
          hostPath: {path: /, type: Directory}
