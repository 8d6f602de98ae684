apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: etcd
  namespace: kube-system
  labels: {k8s-app: etcd, tier: control-plane}
spec:
  selector:
    matchLabels: {k8s-app: etcd}
  template:
    metadata:
      labels: {k8s-app: etcd, tier: control-plane}
    spec:
      {{- template "pod"}}
      {{- template "on-etcd-nodes" .}}
      containers:
        - name: etcd
          image: {{quote .Images.Etcd}}
          command: [/keelson/baton, /usr/local/bin/etcd]
          args:
            - --name=$(NODE_NAME)
            - --data-dir=/var/lib/etcd
            - --listen-client-urls=https://127.0.0.1:2379,https://$(NODE_HOST):2379
            - --advertise-client-urls=https://$(NODE_HOST):2379
            - --listen-peer-urls=https://$(NODE_HOST):2380
            - --initial-advertise-peer-urls=https://$(NODE_HOST):2380
            - --listen-metrics-urls=http://127.0.0.1:2381
            - --initial-cluster=$(NODE_ETCD_CLUSTER)
            # Never "new": with an empty directory, that would found a second cluster.
            - --initial-cluster-state=existing
            {{- template "etcd-tls"}}
            - --watch-progress-notify-interval=5s
          {{- template "container" "etcd"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The data directory may belong to another user, such as etcd.
            capabilities: {drop: [ALL], add: [DAC_OVERRIDE, NET_BIND_SERVICE]}
          resources:
            requests: {cpu: 100m, memory: 100Mi}
          volumeMounts:
            {{- template "mounts" "etcd"}}
            - {name: data, mountPath: /var/lib/etcd}
            - {name: pki, mountPath: /etc/kubernetes/pki/etcd, readOnly: true}
      volumes:
        {{- template "baton-volume" .}}
        {{- template "volumes" "etcd"}}
        - name: data
          hostPath: {path: /var/lib/etcd, type: DirectoryOrCreate}
        - name: pki
          hostPath: {path: /etc/kubernetes/pki/etcd, type: Directory}
