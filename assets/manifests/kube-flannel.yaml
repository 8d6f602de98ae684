apiVersion: v1
kind: ServiceAccount
metadata: {name: kube-flannel, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "keelson:kube-flannel"}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "keelson:kube-flannel"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "keelson:kube-flannel"}
subjects:
  - {kind: ServiceAccount, name: kube-flannel, namespace: kube-system}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kube-flannel, namespace: kube-system}
data:
  net-conf.json: |
    {
      "EnableIPv4": {{ne .PodCIDRv4 ""}},
      {{- if .PodCIDRv4}}
      "Network": {{quote .PodCIDRv4}},
      {{- end}}
      "EnableIPv6": {{ne .PodCIDRv6 ""}},
      {{- if .PodCIDRv6}}
      "IPv6Network": {{quote .PodCIDRv6}},
      {{- end}}
      "EnableNFTables": true,
      "Backend": {"Type": "vxlan"}
    }
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kube-flannel
  namespace: kube-system
  labels: {k8s-app: kube-flannel}
spec:
  selector:
    matchLabels: {k8s-app: kube-flannel}
  template:
    metadata:
      labels: {k8s-app: kube-flannel}
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      serviceAccountName: kube-flannel
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      initContainers:
        # Writes a bridge configuration from the Node's pod ranges. Unlike flannel's own CNI plug-in,
        # it needs no file under /run, so pods get addresses after a reboot before flannel is up.
        - name: cni-config
          image: {{quote .Images.Keelson}}
          imagePullPolicy: IfNotPresent
          command: [/usr/local/bin/checkpointer, cni-config]
          args: [--node-name=$(NODE_NAME), --address=$(NODE_ADDRESS)]
          env:
            - {name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}
            - {name: KUBERNETES_SERVICE_PORT, value: "6444"}
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NODE_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cni, mountPath: /etc/cni/net.d}
      containers:
        - name: kube-flannel
          image: {{quote .Images.Flannel}}
          imagePullPolicy: IfNotPresent
          {{- $dualStack := and .PodCIDRv4 .PodCIDRv6}}
          {{- if $dualStack}}
          # Given one address, flannel would take the interface's newest of the other family, which may not last.
          command:
            - /bin/sh
            - -c
            - |
              for address in ${NODE_ADDRESSES%,*} ${NODE_ADDRESSES#*,}; do
                case $address in *:*) v6=$address;; *) v4=$address;; esac
              done
              exec "$0" ${v4:+--iface=$v4} ${v6:+--public-ipv6=$v6} "$@"
            - /opt/bin/flanneld
          {{- else}}
          command: [/opt/bin/flanneld]
          {{- end}}
          args:
            - --kube-subnet-mgr
            - --ip-masq
            {{- if not $dualStack}}
            - --iface=$(NODE_ADDRESS)
            {{- if .IPv6First}}
            - --public-ipv6=$(NODE_ADDRESS)
            {{- end}}
            {{- end}}
          env:
            - {name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}
            - {name: KUBERNETES_SERVICE_PORT, value: "6444"}
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NODE_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
            {{- if $dualStack}}
            - name: NODE_ADDRESSES
              valueFrom: {fieldRef: {fieldPath: status.hostIPs}}
            {{- end}}
          securityContext:
            capabilities: {add: [NET_ADMIN, NET_RAW]}
          resources:
            requests: {cpu: 50m, memory: 50Mi}
          volumeMounts:
            - {name: config, mountPath: /etc/kube-flannel, readOnly: true}
            - {name: run, mountPath: /run/flannel}
      volumes:
        - name: config
          configMap: {name: kube-flannel}
        - name: run
          hostPath: {path: /run/flannel, type: DirectoryOrCreate}
        - name: cni
          hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}
