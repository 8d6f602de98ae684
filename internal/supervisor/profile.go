// Package supervisor is the baton program: it runs a component's real program while, and only while,
// it holds that component's baton.
package supervisor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/probe"
)

// Check returns nil when all is well.
type Check func(context.Context) error

// Profile is what baton knows about one program. It is built in, so that no edit of a DaemonSet can break it.
type Profile struct {
	Ready, Live Check
	// Dependency must pass before the program starts. It may be nil.
	Dependency Check
	// Needs names the dependency, for people.
	Needs string
	// BeforeStart runs with the baton held, and its failure only costs time. It may be nil.
	BeforeStart Check
	// Peers fails while the program could not be ready, because of other nodes. It may be nil.
	Peers Check
	// Paused fails while the program answers nothing, not even Live, because it is doing work that ends. It may be nil.
	Paused Check
	// Leave lets a ready program pass its clients on before its Grace begins. It may call terminate, and may be nil.
	// An error says what it could not do, and the program is stopped all the same.
	Leave func(ctx context.Context, terminate func()) error
	// Grace is the time from SIGTERM to SIGKILL. Clients wait through it, and each survives a kill.
	Grace time.Duration
}

// ProfileOf returns the profile of a boot-path component that runs this command.
func ProfileOf(root layout.Root, name component.Name, command []string) Profile {
	api := probe.NewClient(probe.API(root, name))
	local := func(client probe.Client, scheme string, port int, path string) Check {
		url := fmt.Sprintf("%s://127.0.0.1:%d%s", scheme, port, path)
		return func(ctx context.Context) error { return client.Check(ctx, url) }
	}
	server := func(scheme string, port int, grace time.Duration) Profile {
		return Profile{Ready: local(api, scheme, port, "/readyz"), Live: local(api, scheme, port, "/livez"), Grace: grace}
	}
	controller := func(port int, path string) Profile {
		trust := probe.API(root, name)
		trust.ServerName = string(name)
		healthy := local(probe.NewClient(trust), "https", port, path)
		return Profile{
			Ready: healthy, Live: healthy, Grace: time.Second,
			Needs: "the API", Dependency: local(api, "https", layout.ProxyAPIPort, layout.APIReady),
			BeforeStart: func(ctx context.Context) error { return freeLease(ctx, api, layout.LocalAPI, name) },
		}
	}
	switch name {
	case component.Checkpointer:
		return server("http", layout.CheckpointerPort, 2*time.Second)
	case component.Proxy:
		return server("http", layout.ProxyHealthPort, 500*time.Millisecond)
	case component.Etcd, component.Events:
		// With watches open, etcd would take 7 s to stop.
		return withPeers(root, name, server("http", int(name.Etcd().MetricsPort), 200*time.Millisecond))
	case component.ControllerManager:
		return controller(layout.ControllerManagerPort, "/healthz")
	case component.Scheduler:
		return controller(layout.SchedulerPort, "/readyz")
	}
	profile := Profile{Ready: local(api, "https", layout.APIPort, layout.APIReady), Live: local(api, "https", layout.APIPort, layout.APILive), Grace: 500 * time.Millisecond}
	profile.Ready = liveOnceOld(profile.Ready, profile.Live, time.Now().Add(longService))
	// The lists on disk may be older than a move to an external etcd, so the revision's own flag counts first.
	if !slices.ContainsFunc(command, func(arg string) bool { return strings.Contains(arg, fmt.Sprintf(":%d", layout.ProxyEtcdPort)) }) {
		return profile
	}
	etcd := local(probe.NewClient(probe.Etcd(root, name)), "https", layout.ProxyEtcdPort, "/readyz")
	profile.Needs = "etcd"
	profile.Dependency = func(ctx context.Context) error {
		if endpoints, err := nodestate.EndpointsFile(root).Read(); err == nil && len(endpoints.Etcd) == 0 {
			return nil // etcd is external, and not behind the proxy
		}
		return etcd(ctx)
	}
	return profile
}

const checkTimeout = 3 * time.Second

func (c Check) run(ctx context.Context) error {
	if c == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	return c(ctx)
}
