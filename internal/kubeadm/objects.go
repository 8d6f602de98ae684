package kubeadm

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"text/template"

	clientcmd "k8s.io/client-go/tools/clientcmd/api/v1"

	"keelson.dev/keelson/internal/yamltext"
)

// AdminGroup is that of admin.conf. It has no rights until AdminBinding exists.
const AdminGroup = "kubeadm:cluster-admins"

// AdminBinding is the manifest that gives AdminGroup its rights.
const AdminBinding = `apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "` + AdminGroup + `"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "` + AdminGroup + `"}]
`

//go:embed objects.yaml
var objects string

// Objects returns the manifest of the ConfigMaps and rights that kubeadm and its kubelets expect.
// kubelet is a node's config.yaml, and ca the cluster's certificate.
func Objects(c Cluster, kubelet, ca []byte) ([]byte, error) {
	configuration, err := c.Configuration()
	if err != nil {
		return nil, err
	}
	// kubeadm finds these two on each host.
	if kubelet, err = without(kubelet, "containerRuntimeEndpoint", "resolvConf"); err != nil {
		return nil, err
	}
	info, err := yamltext.Marshal(clientcmd.Config{APIVersion: "v1", Kind: "Config", Clusters: []clientcmd.NamedCluster{
		{Cluster: clientcmd.Cluster{Server: "https://" + c.Server, CertificateAuthorityData: ca}},
	}})
	if err != nil {
		return nil, err
	}
	parsed, err := template.New("objects").Funcs(template.FuncMap{"quote": func(text []byte) (string, error) {
		quoted, err := json.Marshal(string(text))
		return string(quoted), err
	}}).Parse(objects)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = parsed.Execute(&out, map[string][]byte{"Configuration": configuration, "Kubelet": kubelet, "Info": info})
	return out.Bytes(), err
}

// Kubeconfig returns one with a single context, and the CA inside it.
func Kubeconfig(cluster, server string, ca []byte, user string, credentials clientcmd.AuthInfo) ([]byte, error) {
	context := user + "@" + cluster
	return yamltext.Marshal(clientcmd.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: context,
		Clusters:  []clientcmd.NamedCluster{{Name: cluster, Cluster: clientcmd.Cluster{Server: "https://" + server, CertificateAuthorityData: ca}}},
		AuthInfos: []clientcmd.NamedAuthInfo{{Name: user, AuthInfo: credentials}},
		Contexts:  []clientcmd.NamedContext{{Name: context, Context: clientcmd.Context{Cluster: cluster, AuthInfo: user}}},
	})
}
