// Package discovery finds a cluster from a few addresses and the fingerprint of its CA.
// No credential goes to a server that has not shown an API server's certificate from that CA.
package discovery

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/token"
	"keelson.dev/keelson/internal/version"
	"keelson.dev/keelson/internal/wake"
	"keelson.dev/keelson/pkg/pki"
)

const retryPace = 200 * time.Millisecond

// Search says where to look, and who is asking.
type Search struct {
	// Addresses are of the form host:port.
	Addresses   []string
	Fingerprint string
	// Token is the credential of a stranger. Without it, KeyPair names a file with a node's certificate and key.
	Token   *token.Token
	KeyPair string
	// Waiting, which may be nil, hears why an address is tried again. Several goroutines call it.
	Waiting func(text string)

	// AwaitsNames makes a name that does not resolve worth waiting for, until the context ends or another address
	// gives a reason that waiting will not change.
	AwaitsNames bool

	now func() time.Time
	// resolver is the machine's, except in tests.
	resolver *net.Resolver
}

// Cluster is what one verified API server said.
type Cluster struct {
	Address string
	CA      *x509.Certificate
	// Client reaches that server with the search's credentials.
	Client  kubernetes.Interface
	Info    admission.Info
	Servers []roster.Server
	// Recovery is the zero value unless the cluster has been recovered.
	Recovery roster.Recovery
}

// Find tries all the addresses at once, and returns the first answer. Its error explains every address.
func (s Search) Find(ctx context.Context) (*Cluster, error) {
	if len(s.Addresses) == 0 {
		return nil, errors.New("there is no address at which to look for the cluster")
	}
	if s.now == nil {
		s.now = time.Now
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	patient, refused := context.WithCancel(ctx)
	defer refused()
	found, errs := make([]*Cluster, len(s.Addresses)), make([]error, len(s.Addresses))
	var searchers sync.WaitGroup
	for i, address := range s.Addresses {
		searchers.Go(func() {
			found[i], errs[i] = s.visit(ctx, patient, address)
			if errs[i] == nil {
				cancel()
			} else if !isSilence(errs[i]) {
				refused()
			}
		})
	}
	searchers.Wait()
	for i, err := range errs {
		if err == nil {
			return found[i], nil
		}
	}
	return nil, summary(s.Addresses, errs)
}

// persist tries one address for as long as its failure may be a passing one.
func (s Search) persist(ctx context.Context, address string) (*Cluster, error) {
	var last error
	for began := time.Now(); ; {
		cluster, err := s.try(ctx, address)
		if err != nil && ctx.Err() != nil {
			if last == nil {
				last = fmt.Errorf("%w, waiting for an answer", context.Cause(ctx))
			}
			return nil, last
		}
		f, explained := errors.AsType[*failure](err)
		if !explained || time.Since(began) >= f.patience {
			return cluster, err
		}
		if last = err; s.Waiting != nil {
			s.Waiting("trying " + address + " again: " + f.cause)
		}
		wake.Pause(ctx, retryPace)
	}
}

func (s Search) try(ctx context.Context, address string) (*Cluster, error) {
	greeting, err := greet(ctx, address, s.Fingerprint, s.now)
	if err != nil {
		return nil, err
	}
	if s.Token != nil && !s.now().Add(greeting.ahead).Before(s.Token.Expires) {
		return nil, expired(s.Token)
	}
	cluster := &Cluster{Address: address, CA: greeting.ca}
	if cluster.Client, err = kubernetes.NewForConfig(s.config(address, greeting.ca)); err != nil {
		return nil, err
	}
	read := func(name string) (*corev1.ConfigMap, error) {
		ctx, cancel := context.WithTimeout(ctx, answerLimit)
		defer cancel()
		configMap, err := cluster.Client.CoreV1().ConfigMaps(component.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, unread(name, s.Token, err)
		}
		return configMap, nil
	}
	configMap, err := read(admission.InfoName)
	if err != nil {
		return nil, err
	}
	if cluster.Info, err = admission.DecodeInfo(configMap); err != nil {
		return nil, err
	}
	if configMap, err = read(roster.ConfigMapName); err != nil {
		return nil, err
	}
	if cluster.Servers, err = roster.Decode(configMap); err != nil {
		return nil, err
	}
	cluster.Recovery = roster.RecoveryOf(configMap)
	if api, _ := roster.Endpoints(cluster.Servers); len(api) == 0 {
		return nil, &failure{cause: "ConfigMap " + roster.ConfigMapName + " lists no API server", remedy: seeStatus, patience: answerLimit}
	}
	return cluster, nil
}

// config verifies every connection afresh, so nothing rests on the greeting's having reached the same server.
func (s Search) config(address string, ca *x509.Certificate) *rest.Config {
	config := &rest.Config{
		Host:            "https://" + address,
		TLSClientConfig: rest.TLSClientConfig{CAData: pki.EncodeCerts(ca), ServerName: serverName},
		Proxy:           func(*http.Request) (*url.URL, error) { return nil, nil },
		UserAgent:       "keelson/" + version.Version,
		WarningHandler:  rest.NoWarnings{},
		QPS:             100, Burst: 200,
	}
	if s.Token != nil {
		config.BearerToken = s.Token.Bearer()
	} else {
		config.CertFile, config.KeyFile = s.KeyPair, s.KeyPair
	}
	return config
}
