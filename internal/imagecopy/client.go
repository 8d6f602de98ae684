// Package imagecopy fetches images from registries, and pushes them to one.
package imagecopy

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"keelson.dev/keelson/internal/imagename"
	"keelson.dev/keelson/internal/outbound"
	"keelson.dev/keelson/internal/version"
)

// parallel bounds how many images are worked on at once.
const parallel = 4

// Options say how registries are reached.
type Options struct {
	// Registries give logins and CAs. The first with a login for a host counts, and then Docker's config.json.
	Registries []outbound.Registry
	// Plain lists the hosts that speak HTTP without TLS.
	Plain []string
	// Proxy, unless it is nil, takes the place of the environment's.
	Proxy *outbound.Proxy
	// CA is more PEM to trust.
	CA string
}

// Client talks to registries.
type Client struct {
	options Options
	puller  *remote.Puller
	pusher  *remote.Pusher
}

// New makes no request.
func New(options Options) (*Client, error) {
	base := remote.DefaultTransport.(*http.Transport).Clone()
	// A registry may take its time to store a large blob.
	base.ResponseHeaderTimeout = 5 * time.Minute
	errs := []error{options.Proxy.Route(base), outbound.Trust(base, options.CA)}
	for _, registry := range options.Registries {
		errs = append(errs, outbound.Trust(base, registry.CA))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	shared := []remote.Option{
		remote.WithTransport(onlyTLS{base, options.Plain}), remote.WithUserAgent("keelson/" + version.Version),
		remote.WithAuthFromKeychain(authn.NewMultiKeychain(logins(options.Registries), authn.DefaultKeychain)),
	}
	puller, pullerErr := remote.NewPuller(shared...)
	pusher, pusherErr := remote.NewPusher(shared...)
	return &Client{options, puller, pusher}, errors.Join(pullerErr, pusherErr)
}

// CheckName returns why a text cannot name an image, or nil.
func CheckName(image string) error {
	if _, err := name.ParseReference(imagename.Full(image)); err != nil {
		return errors.New("is not an image such as registry.example.com/name:tag")
	}
	return nil
}

func (c *Client) reference(image string) (name.Reference, error) {
	ref, err := name.ParseReference(imagename.Full(image))
	if err == nil && slices.Contains(c.options.Plain, ref.Context().RegistryStr()) {
		return name.ParseReference(imagename.Full(image), name.Insecure)
	}
	return ref, err
}

type logins []outbound.Registry

func (l logins) Resolve(target authn.Resource) (authn.Authenticator, error) {
	for _, registry := range l {
		host, err := name.NewRegistry(registry.Host)
		if login := registry.Login; err == nil && host.RegistryStr() == target.RegistryStr() && login != nil && login.User != "" {
			return &authn.Basic{Username: login.User, Password: login.Password}, nil
		}
	}
	return authn.Anonymous, nil
}

// onlyTLS stops the library from falling back to plain HTTP for a private address, which would show the password.
type onlyTLS struct {
	http.RoundTripper
	plain []string
}

func (t onlyTLS) RoundTrip(request *http.Request) (*http.Response, error) {
	// A redirect carries no login to another host, and what it leads to is checked by its digest.
	redirected := request.Response != nil && request.Header.Get("Authorization") == ""
	if request.URL.Scheme == "http" && !redirected && !slices.Contains(t.plain, request.URL.Host) {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, errors.New("plain HTTP is used only for a registry that is given with http://")
	}
	return t.RoundTripper.RoundTrip(request)
}

// explain adds the remedy for the usual failures.
func explain(err error) error {
	answer, answered := errors.AsType[*transport.Error](err)
	switch text := err.Error(); {
	case answered && (answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden):
		return fmt.Errorf("%w\n  run docker login; for push, or save --from, a login can also come from --credentials or images.credentials", err)
	// The library joins the errors of its attempts into text.
	case strings.Contains(text, "x509:"):
		return fmt.Errorf("%w\n  give the authority's certificate with --ca, images.ca or httpProxy.ca", err)
	case strings.Contains(text, http.StatusText(http.StatusProxyAuthRequired)):
		return fmt.Errorf("%w\n  give the proxy's login in httpProxy.credentials, or in HTTPS_PROXY", err)
	}
	return err
}
