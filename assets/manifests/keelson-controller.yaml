# A ConfigMap for each admitted node pins its name to its key. No node can read or write here.
apiVersion: v1
kind: Namespace
metadata: {name: keelson-nodes}
---
# The controller has a certificate on each master's disk. It has no service account, whose token a kubelet could ask for.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "keelson:controller"}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, update, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [get, list, watch]}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/approval, certificatesigningrequests/status], verbs: [update]}
  - {apiGroups: [certificates.k8s.io], resources: [signers], resourceNames: [keelson.dev/node-v1], verbs: [approve, sign]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "keelson:controller"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "keelson:controller"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "keelson:controller"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "keelson:controller", namespace: kube-system}
rules:
  # RBAC cannot limit create by name.
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [keelson-config, keelson-turn], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [keelson-dns, keelson-join, keelson-servers], verbs: [get, list, watch, update]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [keelson-snapshots], verbs: [get, patch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  # To spread CoreDNS again when its pods have ended up together.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [keelson-controller], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "keelson:controller", namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "keelson:controller"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "keelson:controller"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "keelson:controller", namespace: keelson-nodes}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "keelson:controller", namespace: keelson-nodes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "keelson:controller"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "keelson:controller"}
---
# A joining node downloads the node image's programs from here through the API's proxy, which needs no Service address.
apiVersion: v1
kind: Service
metadata: {name: keelson-programs, namespace: kube-system}
spec:
  selector: {k8s-app: keelson-controller}
  clusterIP: None
  ports:
    # By number: with a name, a node's mirror pod could choose the port to which the API server connects.
    - {name: http, port: 6447, targetPort: 6447, protocol: TCP}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: keelson-controller
  namespace: kube-system
  labels: {k8s-app: keelson-controller}
spec:
  selector:
    matchLabels: {k8s-app: keelson-controller}
  # Nothing stops while no controller runs. One at a time, a rollout would halt at a master that is down,
  # and it takes a controller to remove that master.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 100%}
  template:
    metadata:
      labels: {k8s-app: keelson-controller}
    spec:
      {{- template "pod"}}
      {{- template "on-masters"}}
      containers:
        - name: keelson-controller
          image: {{quote .Images.Keelson}}
          imagePullPolicy: IfNotPresent
          command: [/usr/local/bin/controller]
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 6447, path: /readyz}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: 6447, path: /livez}
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          volumeMounts:
            - {name: pki, mountPath: /etc/kubernetes/pki, readOnly: true}
            - {name: node-state, mountPath: /var/lib/keelson/state, readOnly: true}
      volumes:
        - name: pki
          hostPath: {path: /etc/kubernetes/pki, type: Directory}
        - name: node-state
          hostPath: {path: /var/lib/keelson/state, type: Directory}
