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
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:bootstrappers"}
---
# What every node's checkpointer reads, with its kubelet's credentials.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "keelson:nodes", namespace: kube-system}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [keelson-servers, keelson-kubelet]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [checkpointer, keelson-proxy, etcd, kube-apiserver, kube-controller-manager, kube-scheduler]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "keelson:nodes", namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "keelson:nodes"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
---
# A server's checkpointer proves a revision by reading and writing this Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "keelson:checkpointer", namespace: kube-system}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [keelson-proof]
    verbs: [get, patch]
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
---
# An update of a Node's status can also change its labels, and flannel's account may make one from any node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keelson-node-roles}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
  variables:
    - {name: before, expression: "oldObject.metadata.?labels.orValue({}).filter(key, key.startsWith('node-role.kubernetes.io/'))"}
    - {name: after, expression: "object.metadata.?labels.orValue({}).filter(key, key.startsWith('node-role.kubernetes.io/'))"}
  validations:
    - expression: sets.equivalent(variables.before, variables.after)
      message: a node's roles cannot be changed through its status
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keelson-node-roles}
spec:
  policyName: keelson-node-roles
  validationActions: [Deny]
