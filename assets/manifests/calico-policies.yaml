# Any worker can get tokens of the accounts that Calico runs under. These policies keep them to Calico's own work.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keelson-calico-nodes}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
  {{- template "calico-accounts"}}
  validations:
    - expression: request.name in request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
      message: Calico may update only the node that it runs on
      reason: Forbidden
    - expression: >-
        object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({}) &&
        object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([]) &&
        object.?status.?addresses.orValue([]) == oldObject.?status.?addresses.orValue([])
      message: Calico may not change a node's labels, owners or addresses
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keelson-calico-nodes}
spec:
  policyName: keelson-calico-nodes
  validationActions: [Deny]
---
# The CNI plug-in notes a pod's addresses in its annotations, with a token that names no node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keelson-calico-pods}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status]}
  {{- template "calico-accounts"}}
  validations:
    - expression: "!oldObject.spec.?hostNetwork.orValue(false)"
      message: Calico may not update a pod on the host's network, as the control plane's are
      reason: Forbidden
    - expression: object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({})
      message: Calico may not change a pod's labels
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keelson-calico-pods}
spec:
  policyName: keelson-calico-pods
  validationActions: [Deny]
---
# Calico makes the plug-in's token itself. One that is bound to another node would name that node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keelson-calico-tokens}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts/token]}
  {{- template "calico-accounts"}}
  validations:
    - expression: "!has(object.spec.boundObjectRef) || object.spec.boundObjectRef == null"
      message: Calico may not ask for a token that is bound to a pod or a node
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keelson-calico-tokens}
spec:
  policyName: keelson-calico-tokens
  validationActions: [Deny]
{{- define "calico-accounts"}}
  matchConditions:
    - name: calico
      expression: >-
        request.userInfo.username in ['system:serviceaccount:kube-system:calico-node',
        'system:serviceaccount:kube-system:calico-cni-plugin', 'system:serviceaccount:kube-system:canal']
{{- end}}
