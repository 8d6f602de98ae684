package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/layout"
)

// kubeconfig is the value of --kubeconfig.
type kubeconfig struct{ path string }

func kubeconfigFlag(command *cobra.Command) *kubeconfig {
	var k kubeconfig
	command.Flags().StringVar(&k.path, "kubeconfig", "", "the `file` with the credentials (default: $KUBECONFIG, then "+layout.AdminKubeconfig+", then ~/.kube/config)")
	return &k
}

func (k *kubeconfig) load() (*rest.Config, error) {
	rules, err := k.rules()
	if err != nil {
		return nil, err
	}
	return kube.ConfigFrom(rules)
}

// connect returns a way to the API that outlasts pauses, and the loss of the kubeconfig's own server.
func (k *kubeconfig) connect() (*kube.Failover, error) {
	rules, err := k.rules()
	if err != nil {
		return nil, err
	}
	return kube.FailoverFrom(rules)
}

func (k *kubeconfig) rules() (*clientcmd.ClientConfigLoadingRules, error) {
	if k.path != "" {
		return &clientcmd.ClientConfigLoadingRules{ExplicitPath: k.path}, nil
	}
	if os.Getenv(clientcmd.RecommendedConfigPathEnvVar) != "" {
		rules := clientcmd.NewDefaultClientConfigLoadingRules()
		rules.MigrationRules = nil
		return rules, nil
	}
	for _, path := range []string{layout.AdminKubeconfig, clientcmd.RecommendedHomeFile} {
		if file, err := os.Open(path); err == nil {
			_ = file.Close()
			return &clientcmd.ClientConfigLoadingRules{ExplicitPath: path}, nil
		}
	}
	return nil, errors.New("no kubeconfig: neither " + layout.AdminKubeconfig + " nor ~/.kube/config can be read\n" +
		"  name one with --kubeconfig, such as auth/kubeconfig in the asset directory")
}
