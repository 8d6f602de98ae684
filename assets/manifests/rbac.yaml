# The API server reaches kubelets for logs, exec and port-forward.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "keelson:kubelet-api"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kubelet-api-admin"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "kube-apiserver-kubelet-client"}
---
# A kubelet renews its own client certificate.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "keelson:kubelet-renewal"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
---
# auth/kubeconfig-kubelet may ask for a node's certificate. Nothing approves that unasked.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "keelson:kubelet-bootstrap"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node-bootstrapper"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kubelet-bootstrap}
---
# The people to whom bootstrap kubeconfig gives credentials. Unlike system:masters, this can be taken back.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "keelson:admins"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "keelson:admins"}
---
# A join token asks the controller for a node's certificates. Every node may do that already.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "keelson:join"}
rules:
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [create, get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "keelson:join"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "keelson:join"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:bootstrappers:keelson"}
---
# What join reads, with a token or, when it is repeated, as the node.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "keelson:join", namespace: kube-system}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [keelson-join, keelson-servers]
    verbs: [get]
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: ["keelson-programs:http", "http:keelson-programs:http"]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "keelson:join", namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "keelson:join"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:bootstrappers:keelson"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
---
# What every node's checkpointer reads, with its kubelet's credentials.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "keelson:nodes", namespace: kube-system}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [keelson-servers, keelson-kubelet, keelson-join]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [checkpointer, keelson-proxy, etcd, etcd-events, kube-apiserver, kube-controller-manager, kube-scheduler]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "keelson:nodes", namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "keelson:nodes"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
---
# A server's checkpointer proves a revision by reading and writing this Secret, and takes turns in this ConfigMap.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "keelson:checkpointer", namespace: kube-system}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [keelson-proof]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [keelson-turn]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "keelson:checkpointer", namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "keelson:checkpointer"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "keelson:servers"}
---
# It holds nothing secret. Reading it shows that an API server has this cluster's data and can decrypt it.
apiVersion: v1
kind: Secret
metadata: {name: keelson-proof, namespace: kube-system}
type: Opaque
