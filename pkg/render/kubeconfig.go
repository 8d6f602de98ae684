package render

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	kubeconfigv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/yamltext"
)

// defaultServer works on the first master, whichever machine that turns out to be.
const defaultServer = "https://127.0.0.1:6443"

func kubeconfig(cluster, server string, ca []byte, user string, credentials keyPair) ([]byte, error) {
	// The cluster's name is in every entry's, so that the kubeconfigs of several clusters can be merged.
	user += "@" + cluster
	return yamltext.Marshal(kubeconfigv1.Config{
		APIVersion: "v1",
		Kind:       "Config",
		Clusters:   []kubeconfigv1.NamedCluster{{Name: cluster, Cluster: kubeconfigv1.Cluster{Server: server, CertificateAuthorityData: ca}}},
		AuthInfos: []kubeconfigv1.NamedAuthInfo{{
			Name: user, AuthInfo: kubeconfigv1.AuthInfo{ClientCertificateData: credentials.cert, ClientKeyData: credentials.key},
		}},
		Contexts:       []kubeconfigv1.NamedContext{{Name: user, Context: kubeconfigv1.Context{Cluster: cluster, AuthInfo: user}}},
		CurrentContext: user,
	})
}

// SetServer points both kubeconfigs at a server. Later renders keep it, for as long as the configuration names none.
func SetServer(dir, server string) error {
	if u, err := url.Parse(server); err != nil || u.Scheme != "https" || u.Hostname() == "" {
		return fmt.Errorf("the server %q is not an https URL", server)
	}
	lock, err := lockDir(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	index, err := readIndex(dir)
	if err != nil {
		return err
	}
	if index.Format == 0 {
		return neverRendered(dir)
	}
	for _, name := range []string{AdminKubeconfig, KubeletKubeconfig} {
		if err := setServerIn(filepath.Join(dir, name), server); err != nil {
			return err
		}
	}
	index.Server = server
	return index.write(dir)
}

func setServerIn(name, server string) error {
	data, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	var file kubeconfigv1.Config
	// The decoder's own message could quote the key.
	if yaml.Unmarshal(data, &file) != nil || len(file.Clusters) != 1 {
		return fmt.Errorf("%s is not the kubeconfig that render wrote\n  run the same render command again", name)
	}
	file.Clusters[0].Cluster.Server = server
	if data, err = yamltext.Marshal(file); err != nil {
		return err
	}
	return durable.WriteFile(name, data, 0o600)
}
