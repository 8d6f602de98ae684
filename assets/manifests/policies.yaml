# None of these applies to a kubelet, a pod or a Lease, and none has parameters. So none can keep a node from booting.
#
# An update of a Node's status can also change its labels and annotations, and a pod network's account may make one
# from any node. NodeRestriction guards kubelets, and ignores service accounts.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keelson-node-roles}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
  matchConditions:
    - {name: not-a-kubelet, expression: "!request.userInfo.username.startsWith('system:node:')"}
  variables:
    - {name: before, expression: "oldObject.metadata.?labels.orValue({}).filter(key, key.startsWith('node-role.kubernetes.io/'))"}
    - {name: after, expression: "object.metadata.?labels.orValue({}).filter(key, key.startsWith('node-role.kubernetes.io/'))"}
  validations:
    - expression: sets.equivalent(variables.before, variables.after)
      message: a node's roles cannot be changed through its status
      reason: Forbidden
    - expression: >-
        object.metadata.?annotations[?'keelson.dev/progress'].orValue('') ==
        oldObject.metadata.?annotations[?'keelson.dev/progress'].orValue('')
      message: only a node itself reports its progress
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keelson-node-roles}
spec:
  policyName: keelson-node-roles
  validationActions: [Deny]
---
# Any worker can get a token of flannel's account. That token names the worker, which confines it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keelson-flannel}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
  matchConditions:
    - {name: flannel, expression: "request.userInfo.username == 'system:serviceaccount:kube-system:kube-flannel'"}
  validations:
    - expression: request.name in request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
      message: flannel may update only the node that it runs on
      reason: Forbidden
    - expression: >-
        object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({}) &&
        object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([]) &&
        object.?status.?addresses.orValue([]) == oldObject.?status.?addresses.orValue([])
      message: flannel may not change a node's labels, owners or addresses
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keelson-flannel}
spec:
  policyName: keelson-flannel
  validationActions: [Deny]
---
# Upstream's approver gives a bootstrap token any node's name, a master's too, once somebody binds its role to
# system:bootstrappers, as the usual recipe for TLS bootstrapping does. So a join token never gets to ask it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keelson-join}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [certificates.k8s.io], apiVersions: [v1], operations: [CREATE], resources: [certificatesigningrequests]}
  matchConditions:
    - {name: join-token, expression: "'system:bootstrappers:keelson' in request.userInfo.?groups.orValue([])"}
  validations:
    - expression: object.spec.signerName.startsWith('keelson.dev/')
      message: a join token may ask only Keelson's controller for certificates
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keelson-join}
spec:
  policyName: keelson-join
  validationActions: [Deny]
