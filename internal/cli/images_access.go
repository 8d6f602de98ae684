package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/imagecopy"
	"keelson.dev/keelson/internal/outbound"
	"keelson.dev/keelson/internal/outboundconfig"
	"keelson.dev/keelson/internal/outboundnode"
	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/pki"
)

// registryAccess is the flags that say how registries are reached from this machine.
type registryAccess struct {
	credentials, ca string
	noProxy         bool
	timeout         *time.Duration
}

func registryAccessFlags(command *cobra.Command, registry string) *registryAccess {
	var a registryAccess
	flags := command.Flags()
	flags.StringVar(&a.credentials, "credentials", "", "a `file` with USER:PASSWORD for "+registry+" (default: images.credentials, then docker login's)")
	flags.StringVar(&a.ca, "ca", "", "a `file` with an authority to trust besides the system's, images.ca and httpProxy.ca")
	flags.BoolVar(&a.noProxy, "no-proxy", false, "do not use the configuration's httpProxy, which this machine may not reach")
	a.timeout = timeoutFlag(command, time.Hour, "the registries")
	return &a
}

// mirror is a registry that the command line names. It may end in a path.
type mirror struct {
	name  string
	plain bool
}

func parseMirror(text string) (m mirror, err error) {
	if strings.Contains(text, "@") {
		return m, usagef("a registry's name has no user or password; put those in a file, and give --credentials")
	}
	name, plain := strings.CutPrefix(strings.TrimPrefix(text, "https://"), "http://")
	if m.name, err = config.RegistryName(name); err != nil {
		return m, usagef("%q %w", text, err)
	}
	m.plain = plain
	return m, nil
}

// connect makes no request. The mirror may be the zero value.
func (a *registryAccess) connect(cfg *config.Cluster, m mirror) (*imagecopy.Client, error) {
	settings := outboundconfig.Of(cfg)
	options := imagecopy.Options{CA: settings.CA()}
	host, _, _ := strings.Cut(m.name, "/")
	if m.plain {
		options.Plain = []string{host}
	}
	if a.credentials != "" {
		text, err := os.ReadFile(a.credentials)
		if err != nil {
			return nil, usagef("--credentials: %w", withoutPath(err))
		}
		login, err := outbound.ParseRegistryLogin(string(text), host)
		if err != nil {
			return nil, usagef("--credentials: %s %w", a.credentials, err)
		}
		options.Registries = append(options.Registries, outbound.Registry{Host: host, Login: &login})
	}
	if settings.Registry != nil {
		options.Registries = append(options.Registries, *settings.Registry)
	}
	if a.ca != "" {
		pem, err := os.ReadFile(a.ca)
		if err == nil {
			_, err = pki.ParseCerts(pem)
		}
		if err != nil {
			return nil, usagef("--ca %s: %w", a.ca, withoutPath(err))
		}
		options.CA += string(pem)
	}
	if !a.noProxy && !outbound.InEnvironment() {
		options.Proxy = chooseProxy(settings.Proxy, nodeProxy())
	}
	return imagecopy.New(options)
}

// chooseProxy prefers the configuration's, unless that has only its login's digest, as the stored one does. Either may be nil.
func chooseProxy(configured, ofNode *outbound.Proxy) *outbound.Proxy {
	if configured != nil && configured.Login != nil && *configured.Login == (outbound.Login{}) {
		return cmp.Or(ofNode, configured)
	}
	return cmp.Or(configured, ofNode)
}

// withoutPath keeps a password that was given in a file's place out of the message.
func withoutPath(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("the file cannot be read: %w", failed.Err)
	}
	return err
}

// nodeProxy returns the cluster's httpProxy if this machine is a node and the environment names no proxy, or else nil.
func nodeProxy() *outbound.Proxy {
	if outbound.InEnvironment() {
		return nil
	}
	settings, _ := outboundnode.Installed("") // only root may read them
	return settings.Proxy
}

// runSteps shows some steps, which together have the timeout.
func (a *registryAccess) runSteps(ctx context.Context, display *progress.Display, steps ...step) error {
	ctx, cancel := context.WithTimeout(ctx, *a.timeout)
	defer cancel()
	return blameTimeout(ctx, *a.timeout, runSteps(ctx, display, steps))
}

// architectureFlag adds --arch, and returns the way to read it.
func architectureFlag(command *cobra.Command, defaults []string, usage string) func() ([]string, error) {
	given := command.Flags().StringSlice("arch", defaults, usage)
	return func() ([]string, error) {
		known := []string{"amd64", "arm64", "arm", "ppc64le", "riscv64", "s390x"}
		if len(*given) == 0 && command.Flags().Changed("arch") || slices.ContainsFunc(*given, func(name string) bool { return !slices.Contains(known, name) }) {
			return nil, usagef("--arch %q: want some of %s", strings.Join(*given, ","), strings.Join(known, ", "))
		}
		return *given, nil
	}
}
