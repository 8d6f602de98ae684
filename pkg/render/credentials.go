package render

import (
	"time"

	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/pki"
)

// credentials fills the keyring with all of tls/ and auth/, and returns the cluster's CA.
func (k *keyring) credentials(cfg *config.Cluster, options Options, server string) (*pki.Authority, error) {
	ca, err := k.authorities(cfg, options)
	if err != nil {
		return nil, err
	}
	if _, err := k.leaf(APIServer, ca, pki.Request{CommonName: "kube-apiserver", Names: cfg.SharedNames(), Server: true}); err != nil {
		return nil, err
	}
	for _, client := range []struct {
		file        string
		pair        Pair
		user, group string
	}{
		// system:masters passes without RBAC, so no mistake in a role can lock the operator out.
		{AdminKubeconfig, Admin, "admin", "system:masters"},
		{KubeletKubeconfig, KubeletBootstrap, "kubelet-bootstrap", "system:bootstrappers"},
	} {
		pair, err := k.leaf(client.pair, ca, pki.Request{CommonName: client.user, Organizations: []string{client.group}, Client: true})
		if err != nil {
			return nil, err
		}
		data, err := kubeconfig(cfg.Name, server, pki.EncodeCerts(ca.Certs()...), client.user, pair)
		if err != nil {
			return nil, err
		}
		k.keep(client.file, data, true)
	}
	if err := k.serviceAccount(); err != nil {
		return nil, err
	}
	return ca, k.encryption()
}

func (k *keyring) authorities(cfg *config.Cluster, options Options) (ca *pki.Authority, err error) {
	if options.CACertificatePath != "" || options.CAPrivateKeyPath != "" {
		ca, err = k.userAuthority(options.CACertificatePath, options.CAPrivateKeyPath)
	} else {
		ca, err = k.authority(CA, "kubernetes")
	}
	if err != nil {
		return nil, err
	}
	if _, err := k.authority(FrontProxyCA, "front-proxy-ca"); err != nil {
		return nil, err
	}
	if _, err := k.authority(KubeletCA, "kubelet-ca"); err != nil {
		return nil, err
	}
	if cfg.Etcd.External != nil {
		return ca, k.externalEtcd(cfg)
	}
	_, err = k.authority(EtcdCA, "etcd-ca")
	return ca, err
}

func expiryWarning(ca *pki.Authority, now time.Time) config.Problems {
	if ca.NotAfter().Sub(now) >= pki.Year {
		return nil
	}
	return config.Problems{{File: CA.Cert(), Message: "expires on " + ca.NotAfter().Format(time.DateOnly) + ", and every certificate that it signs with it"}}
}
