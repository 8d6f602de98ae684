apiVersion: v1
kind: ServiceAccount
metadata:
  name: cluster-autoscaler
  namespace: kube-system
  labels: {keelson.dev/addon: cluster-autoscaler}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "keelson:cluster-autoscaler"
  labels: {keelson.dev/addon: cluster-autoscaler}
rules:
  # It runs the scheduler's filters, and so reads what they read.
  - apiGroups: [""]
    resources: [nodes, namespaces, pods, services, replicationcontrollers, persistentvolumes, persistentvolumeclaims]
    verbs: [get, list, watch]
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get, list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceclaims, resourceslices], verbs: [get, list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [get, list, watch]
  # It taints and drains a node before it has the cloud delete the machine.
  - {apiGroups: [""], resources: [nodes], verbs: [update]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "keelson:cluster-autoscaler"
  labels: {keelson.dev/addon: cluster-autoscaler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "keelson:cluster-autoscaler"}
subjects:
  - {kind: ServiceAccount, name: cluster-autoscaler, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "keelson:cluster-autoscaler"
  namespace: kube-system
  labels: {keelson.dev/addon: cluster-autoscaler}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [create, get, list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [update, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cluster-autoscaler], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "keelson:cluster-autoscaler"
  namespace: kube-system
  labels: {keelson.dev/addon: cluster-autoscaler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "keelson:cluster-autoscaler"}
subjects:
  - {kind: ServiceAccount, name: cluster-autoscaler, namespace: kube-system}
---
# Whoever may update Nodes can make a master, and the autoscaler needs that right only for workers' taints.
# Some of its providers also set labels and annotations of their own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: keelson-autoscaler-nodes
  labels: {keelson.dev/addon: cluster-autoscaler}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - {name: autoscaler, expression: "request.userInfo.username == 'system:serviceaccount:kube-system:cluster-autoscaler'"}
  variables:
    - name: roles
      expression: >-
        ['control-plane', 'master', 'api-server', 'etcd'].map(role, 'node-role.kubernetes.io/' + role)
    - {name: isServer, expression: "variables.roles.exists(key, key in oldObject.metadata.?labels.orValue({}))"}
    - {name: before, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: after, expression: "object.metadata.?annotations.orValue({})"}
  validations:
    - expression: >-
        variables.roles.all(key, object.metadata.?labels.orValue({})[?key] == oldObject.metadata.?labels.orValue({})[?key])
      message: the autoscaler may not change a node's roles
      reason: Forbidden
    - expression: >-
        [variables.before, variables.after].all(keys, keys.all(key,
          !key.startsWith('keelson.dev/') || variables.before[?key] == variables.after[?key])) &&
        object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([])
      message: the autoscaler may not change Keelson's annotations or a node's owners
      reason: Forbidden
    # It gives up on a node that it cannot taint. It may clear what it left on a worker that was then promoted.
    - expression: >-
        !variables.isServer ||
        object.spec.?taints.orValue([]).all(taint, taint in oldObject.spec.?taints.orValue([])) &&
        oldObject.spec.?taints.orValue([]).all(taint, taint.key.endsWith('ClusterAutoscaler') || taint in object.spec.?taints.orValue([])) &&
        (!object.spec.?unschedulable.orValue(false) || oldObject.spec.?unschedulable.orValue(false))
      message: the autoscaler may not take a server away; demote it first
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: keelson-autoscaler-nodes
  labels: {keelson.dev/addon: cluster-autoscaler}
spec:
  policyName: keelson-autoscaler-nodes
  validationActions: [Deny]
---
# RBAC cannot limit create by name, and the cluster would believe a list of servers that took the place of a lost one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: keelson-autoscaler-configmaps
  labels: {keelson.dev/addon: cluster-autoscaler}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}
  matchConditions:
    - {name: autoscaler, expression: "request.userInfo.username == 'system:serviceaccount:kube-system:cluster-autoscaler'"}
  validations:
    - expression: object.metadata.name.startsWith('cluster-autoscaler-')
      message: the autoscaler may create only ConfigMaps whose names begin with cluster-autoscaler-
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: keelson-autoscaler-configmaps
  labels: {keelson.dev/addon: cluster-autoscaler}
spec:
  policyName: keelson-autoscaler-configmaps
  validationActions: [Deny]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cluster-autoscaler
  namespace: kube-system
  labels: {k8s-app: cluster-autoscaler, keelson.dev/addon: cluster-autoscaler}
spec:
  replicas: 1
  # With a bad flag or bad credentials it exits within seconds, which must not count as a rollout.
  minReadySeconds: 10
  selector:
    matchLabels: {k8s-app: cluster-autoscaler}
  template:
    metadata:
      labels: {k8s-app: cluster-autoscaler}
    spec:
      priorityClassName: system-cluster-critical
      serviceAccountName: cluster-autoscaler
      # A kubelet can read the Secrets and the token of each pod that it runs.
      {{- template "on-masters"}}
      tolerations:
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: cluster-autoscaler
          image: {{quote .Autoscaler.Image}}
          imagePullPolicy: IfNotPresent
          command: [/cluster-autoscaler]
          args:
            {{- range .Autoscaler.Args}}
            - {{quote .}}
            {{- end}}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NODE_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
            {{- range $name, $value := .Autoscaler.Env}}
            - {name: {{quote $name}}, value: {{quote $value}}}
            {{- end}}
          {{- with .Autoscaler.CredentialsSecret}}
          envFrom:
            - secretRef: {name: {{quote .}}}
          {{- end}}
          ports:
            - {name: metrics, containerPort: 8085, protocol: TCP}
          livenessProbe:
            httpGet: {port: 8085, path: /health-check}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 300Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
