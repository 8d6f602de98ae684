apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: etcd-events
  namespace: kube-system
  labels: {k8s-app: etcd-events, tier: control-plane}
spec:
  selector:
    matchLabels: {k8s-app: etcd-events}
  template:
    metadata:
      labels: {k8s-app: etcd-events, tier: control-plane}
    spec:
      {{- template "pod"}}
      {{- template "on-etcd-nodes" .}}
      containers:
        - name: etcd-events
          image: {{quote .Images.Etcd}}
          command: [/keelson/baton, /usr/local/bin/etcd]
          args:
            - --name=$(NODE_NAME)
            - --data-dir=/var/lib/keelson/etcd-events
            - --listen-client-urls=https://127.0.0.1:2382,https://$(NODE_HOST):2382
            - --advertise-client-urls=https://$(NODE_HOST):2382
            - --listen-peer-urls=https://$(NODE_HOST):2383
            - --initial-advertise-peer-urls=https://$(NODE_HOST):2383
            - --listen-metrics-urls=http://127.0.0.1:2384
            - --initial-cluster=$(NODE_EVENTS_CLUSTER)
            # It is "new" only for the member that the controller has told to found this cluster.
            - --initial-cluster-state=$(NODE_EVENTS_STATE)
            - --initial-cluster-token=$(NODE_EVENTS_TOKEN)
            {{- template "etcd-tls"}}
            - --watch-progress-notify-interval=5s
          {{- template "container" "etcd-events"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The data directory may belong to another user, such as etcd.
            capabilities: {drop: [ALL], add: [DAC_OVERRIDE, NET_BIND_SERVICE]}
          resources:
            requests: {cpu: 100m, memory: 100Mi}
          volumeMounts:
            {{- template "mounts" "etcd-events"}}
            - {name: data, mountPath: /var/lib/keelson/etcd-events}
            - {name: pki, mountPath: /etc/kubernetes/pki/etcd, readOnly: true}
      volumes:
        {{- template "baton-volume" .}}
        {{- template "volumes" "etcd-events"}}
        - name: data
          hostPath: {path: /var/lib/keelson/etcd-events, type: DirectoryOrCreate}
        - name: pki
          hostPath: {path: /etc/kubernetes/pki/etcd, type: Directory}
