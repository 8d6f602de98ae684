apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kube-controller-manager
  namespace: kube-system
  labels: {k8s-app: kube-controller-manager, tier: control-plane}
spec:
  selector:
    matchLabels: {k8s-app: kube-controller-manager}
  template:
    metadata:
      labels: {k8s-app: kube-controller-manager, tier: control-plane}
    spec:
      {{- template "pod"}}
      {{- template "on-masters"}}
      containers:
        - name: kube-controller-manager
          image: {{quote .Images.ControllerManager}}
          command: [/keelson/baton, /usr/local/bin/kube-controller-manager]
          args:
            - --kubeconfig=/etc/kubernetes/pki/clients/kube-controller-manager/kubeconfig
            - --authentication-kubeconfig=/etc/kubernetes/pki/clients/kube-controller-manager/kubeconfig
            - --authorization-kubeconfig=/etc/kubernetes/pki/clients/kube-controller-manager/kubeconfig
            - --tls-cert-file=/etc/kubernetes/pki/clients/kube-controller-manager/serving.pem
            - --tls-private-key-file=/etc/kubernetes/pki/clients/kube-controller-manager/serving.pem
            - --bind-address=127.0.0.1
            - --profiling=false
            - --leader-elect=true
            - {{quote "--cluster-name=" .ClusterName}}
            - --allocate-node-cidrs=true
            - {{quote "--cluster-cidr=" .PodCIDRs}}
            - {{quote "--service-cluster-ip-range=" .ServiceCIDRs}}
            {{- if .CloudProvider}}
            - {{quote "--cloud-provider=" .CloudProvider}}
            {{- end}}
            - --controllers=*,bootstrapsigner,tokencleaner
            - --use-service-account-credentials=true
            # No controller works until each has its token, which at the default of 20 requests a second takes 5 s.
            - --kube-api-qps=100
            - --kube-api-burst=200
            - --service-account-private-key-file=/etc/kubernetes/pki/sa.key
            - --root-ca-file=/etc/kubernetes/pki/ca-chain.crt
            - --client-ca-file=/etc/kubernetes/pki/ca.crt
            - --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt
            - --cluster-signing-kube-apiserver-client-cert-file=/etc/kubernetes/pki/ca.crt
            - --cluster-signing-kube-apiserver-client-key-file=/etc/kubernetes/pki/ca.key
            - --cluster-signing-kubelet-client-cert-file=/etc/kubernetes/pki/ca.crt
            - --cluster-signing-kubelet-client-key-file=/etc/kubernetes/pki/ca.key
            # A CA of their own, so that no kubelet's certificate can pass for an API server's.
            - --cluster-signing-kubelet-serving-cert-file=/etc/kubernetes/pki/kubelet-ca.crt
            - --cluster-signing-kubelet-serving-key-file=/etc/kubernetes/pki/kubelet-ca.key
            # The default is a directory that it would have to create on a read-only root.
            - --flex-volume-plugin-dir=/keelson
          {{- template "container" "kube-controller-manager"}}
          {{- template "unprivileged"}}
          resources:
            requests: {cpu: 200m}
          volumeMounts:
            {{- template "mounts" "kube-controller-manager"}}
            - {name: pki, mountPath: /etc/kubernetes/pki, readOnly: true}
      volumes:
        {{- template "baton-volume" .}}
        {{- template "volumes" "kube-controller-manager"}}
        - name: pki
          hostPath: {path: /etc/kubernetes/pki, type: Directory}
