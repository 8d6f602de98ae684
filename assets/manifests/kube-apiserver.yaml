apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kube-apiserver
  namespace: kube-system
  labels: {k8s-app: kube-apiserver, tier: control-plane}
spec:
  selector:
    matchLabels: {k8s-app: kube-apiserver}
  template:
    metadata:
      labels: {k8s-app: kube-apiserver, tier: control-plane}
      {{- if not .OwnAuditPolicy}}
      annotations:
        # Here, and not in a ConfigMap, the policy cannot be deleted, and it rolls out and back with the template.
        keelson.dev/audit-policy: |
          {{- template "audit-policy"}}
      {{- end}}
    spec:
      {{- template "pod"}}
      {{- template "on-masters"}}
              - matchExpressions: [{key: node-role.kubernetes.io/api-server, operator: Exists}]
      containers:
        - name: kube-apiserver
          image: {{quote .Images.APIServer}}
          command: [/keelson/baton, /usr/local/bin/kube-apiserver]
          args:
            - --advertise-address=$(NODE_ADDRESS)
            - --secure-port=6443
            - {{quote "--service-cluster-ip-range=" .ServiceCIDRs}}
            - --allow-privileged=true
            - --profiling=false
            - --authorization-mode=Node,RBAC
            - --enable-admission-plugins=NodeRestriction
            - --enable-bootstrap-token-auth=true
            - --client-ca-file=/etc/kubernetes/pki/ca.crt
            - --tls-cert-file=/etc/kubernetes/pki/apiserver.crt
            - --tls-private-key-file=/etc/kubernetes/pki/apiserver.key
            - {{quote "--etcd-servers=" (or .EtcdServers "https://127.0.0.1:2378")}}
            {{- if .Events}}
            # The proxy sends this port to the main etcd for as long as the one for Events does not serve.
            - "--etcd-servers-overrides=/events#https://127.0.0.1:2385"
            # After such a switch, no Event can be written for as long as the other etcd's lease is reused.
            - --lease-reuse-duration-seconds=2
            {{- end}}
            - --etcd-cafile=/etc/kubernetes/pki/etcd/ca.crt
            - --etcd-certfile=/etc/kubernetes/pki/apiserver-etcd-client.crt
            - --etcd-keyfile=/etc/kubernetes/pki/apiserver-etcd-client.key
            - --encryption-provider-config=/etc/kubernetes/pki/encryption.yaml
            # So that the key is rotated with no restart.
            - --encryption-provider-config-automatic-reload=true
            - --kubelet-certificate-authority=/etc/kubernetes/pki/kubelet-ca.crt
            - --kubelet-client-certificate=/etc/kubernetes/pki/apiserver-kubelet-client.crt
            - --kubelet-client-key=/etc/kubernetes/pki/apiserver-kubelet-client.key
            - --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
            - --service-account-issuer=https://kubernetes.default.svc.cluster.local
            - --service-account-key-file=/etc/kubernetes/pki/sa.pub
            - --service-account-signing-key-file=/etc/kubernetes/pki/sa.key
            - --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt
            - --requestheader-allowed-names=front-proxy-client
            - --requestheader-username-headers=X-Remote-User
            - --requestheader-group-headers=X-Remote-Group
            - --requestheader-extra-headers-prefix=X-Remote-Extra-
            - --proxy-client-cert-file=/etc/kubernetes/pki/front-proxy-client.crt
            - --proxy-client-key-file=/etc/kubernetes/pki/front-proxy-client.key
            {{- if not .OwnAuditPolicy}}
            - --audit-policy-file=/etc/kubernetes/api-audit/policy.yaml
            {{- end}}
            {{- if not .OwnAuditLog}}
            - --audit-log-path=/var/log/kubernetes/api-audit/audit.log
            - --audit-log-maxsize=50
            - --audit-log-maxbackup=4
            - --audit-log-maxage=30
            {{- end}}
            # Open watches would hold up a hand-over. --shutdown-send-retry-after stays off:
            # it tells clients to wait 5 s, where the proxy holds them only until the next server is ready.
            - --shutdown-watch-termination-grace-period=200ms
          {{- template "container" "kube-apiserver"}}
          {{- template "unprivileged"}}
          resources:
            requests: {cpu: 250m}
          volumeMounts:
            {{- template "mounts" "kube-apiserver"}}
            - {name: pki, mountPath: /etc/kubernetes/pki, readOnly: true}
            {{- if not .OwnAuditPolicy}}
            - {name: api-audit-policy, mountPath: /etc/kubernetes/api-audit, readOnly: true}
            {{- end}}
            {{- if not .OwnAuditLog}}
            - {name: api-audit-log, mountPath: /var/log/kubernetes/api-audit}
            {{- end}}
      volumes:
        {{- template "baton-volume" .}}
        {{- template "volumes" "kube-apiserver"}}
        - name: pki
          hostPath: {path: /etc/kubernetes/pki, type: Directory}
        {{- if not .OwnAuditPolicy}}
        - name: api-audit-policy
          projected:
            sources:
              - downwardAPI:
                  items:
                    - path: policy.yaml
                      fieldRef: {apiVersion: v1, fieldPath: "metadata.annotations['keelson.dev/audit-policy']"}
        {{- end}}
        {{- if not .OwnAuditLog}}
        - name: api-audit-log
          hostPath: {path: /var/log/kubernetes/api-audit, type: DirectoryOrCreate}
        {{- end}}
