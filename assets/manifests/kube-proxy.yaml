apiVersion: v1
kind: ServiceAccount
metadata: {name: kube-proxy, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "keelson:kube-proxy"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node-proxier"}
subjects:
  - {kind: ServiceAccount, name: kube-proxy, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kube-proxy
  namespace: kube-system
  labels: {k8s-app: kube-proxy}
spec:
  selector:
    matchLabels: {k8s-app: kube-proxy}
  template:
    metadata:
      labels: {k8s-app: kube-proxy}
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      serviceAccountName: kube-proxy
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      containers:
        - name: kube-proxy
          image: {{quote .Images.KubeProxy}}
          imagePullPolicy: IfNotPresent
          command: [/usr/local/bin/kube-proxy]
          args:
            - --hostname-override=$(NODE_NAME)
            - --proxy-mode=nftables
            - {{quote "--cluster-cidr=" .PodCIDRs}}
            # Leave the size of the connection table to the kernel, which sets it from the machine's memory.
            - --conntrack-max-per-core=0
          env:
            # The API's Service address works only once kube-proxy does, so go through the node's proxy.
            - {name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}
            - {name: KUBERNETES_SERVICE_PORT, value: "6444"}
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NODE_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
          readinessProbe:
            httpGet: {port: 10256, path: /healthz}
            periodSeconds: 5
          securityContext: {privileged: true}
