package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/entrance"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/podwatch"
	"keelson.dev/keelson/internal/role"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/wake"
)

// resolveEvery is how soon a worker follows the endpoint's records.
const resolveEvery = 5 * time.Second

// front follows what the cluster publishes about the API's names and its endpoint.
type front struct {
	*agent
	published *podwatch.Mirror[*corev1.ConfigMap]
	changed   wake.Signal
}

// newFront also wakes the follower, which must call followNames: it is the one writer of the node's values and certificates.
func (a *agent) newFront(follower wake.Signal) *front {
	f := &front{agent: a, changed: wake.New()}
	f.published = podwatch.NewMirror[*corev1.ConfigMap](func() { f.changed.Set(); follower.Set() })
	return f
}

func (f *front) watch(ctx context.Context) {
	f.published.Run(ctx, f.core.RESTClient(), &corev1.ConfigMap{}, "configmaps", component.Namespace,
		fields.OneTermEqualSelector("metadata.name", admission.InfoName))
}

// info returns no ConfigMap while it is missing, damaged or not yet read. The node then stays as it is.
func (f *front) info() (admission.Info, *corev1.ConfigMap) {
	configMaps, _, _ := f.published.Items()
	for _, configMap := range configMaps {
		if info, err := admission.DecodeInfo(configMap); err == nil {
			return info, configMap
		}
	}
	return admission.Info{}, nil
}

// followNames records the names on a worker too, for the day when it is promoted.
func (f *front) followNames() {
	if err := f.rename(); err != nil {
		slog.Error("cannot follow the API's names", "error", err)
	}
}

func (f *front) rename() error {
	info, configMap := f.info()
	if configMap == nil || len(info.SharedNames) == 0 {
		return nil
	}
	held, heldErr := admission.HeldNames(configMap)
	file := nodestate.NodeFile(f.root)
	node, err := file.Read()
	if err = errors.Join(heldErr, err); err != nil {
		return err
	}
	next := credentials.Renamed(node, admission.NameSet(info.SharedNames, held), info.DeclaredNames(node.Name))
	next.EtcdEndpoint = info.EtcdEndpoint
	if slices.Equal(next.SharedNames, admission.NameSet(node.SharedNames)) && slices.Equal(next.DeclaredNames, node.DeclaredNames) && next.EtcdEndpoint == node.EtcdEndpoint {
		return nil
	}
	// Names that cannot be signed would keep the certificate from ever being renewed.
	if node.IsServer() {
		if err := credentials.Permits(f.root, node, credentials.APINames(next), time.Now()); err != nil {
			return err
		}
	}
	if now, err := file.Read(); err != nil || !reflect.DeepEqual(now, node) {
		return cmp.Or(err, errors.New("bootstrap has changed the node's values meanwhile"))
	}
	if err := file.Write(next); err != nil {
		return err
	}
	slog.Info("the API's names have changed", "shared", next.SharedNames, "own", next.AltNames)
	f.mendNode()
	return nil
}

// keepEntrance has a loop of its own, since a name server or an endpoint that is down takes seconds to say so.
func (f *front) keepEntrance(ctx context.Context) {
	follower := &entrance.Follower{
		Resolve: entrance.Resolver{HostFile: func(name string) string { return host.Resolve(f.hostRoot, name) }}.Resolve,
		Answers: func(ctx context.Context, addresses []string) error {
			trust, err := entrance.Trust(f.root)
			if err != nil {
				return err
			}
			return entrance.AnyAnswers(ctx, trust, addresses)
		},
	}
	for {
		if err := f.followEntrance(ctx, follower); err != nil && ctx.Err() == nil {
			slog.Error("cannot follow the endpoint", "error", err)
		}
		if !f.changed.Wait(ctx, resolveEvery) {
			return
		}
	}
}

func (f *front) followEntrance(ctx context.Context, follower *entrance.Follower) error {
	node, err := nodestate.NodeFile(f.root).Read()
	if err != nil {
		return err
	}
	file := entrance.File(f.root)
	current, readErr := file.Read()
	var next entrance.State
	if !node.IsServer() {
		// A node that is about to serve stays where it is.
		wanted := current.Endpoint
		if info, configMap := f.info(); configMap != nil && roster.Find(f.listedServers(), node.Name) == nil {
			wanted = info.WorkersEndpoint()
		}
		direct, _ := nodestate.EndpointsFile(f.root).Read() // without it, the node stays at the endpoint
		next = follower.Next(ctx, current, wanted, direct.API, time.Now())
	}
	// `bootstrap join` may have written it meanwhile.
	if now, _ := file.Read(); ctx.Err() != nil || !reflect.DeepEqual(now, current) {
		return nil
	}
	if !reflect.DeepEqual(next, current) {
		slog.Info("the way to the API has changed", "endpoint", next.Endpoint, "addresses", next.Addresses, "problem", next.Problem)
	} else if errors.Is(readErr, fs.ErrNotExist) {
		return nil
	}
	return file.Write(next)
}

// usesEndpoint reports whether the servers' own addresses are only this node's last resort, which it may be unable to reach.
func (a *agent) usesEndpoint(node nodestate.Node) bool {
	return entrance.InUse(a.root, node).Endpoint != ""
}

// canLeaveEndpoint keeps the cluster's keys from a worker whose only way to the API would go with its promotion.
func (a *agent) canLeaveEndpoint(ctx context.Context, o role.Observed) error {
	others, _ := roster.Endpoints(slices.DeleteFunc(slices.Clone(o.Servers), func(s roster.Server) bool { return s.Name == o.Node.Name }))
	if !a.usesEndpoint(o.Node) || anyAccepts(ctx, others) {
		return nil
	}
	return fmt.Errorf("a server never uses the endpoint, and this node reaches none of %v; let it through to them, or run: bootstrap node demote %s", others, o.Node.Name)
}

func namesCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "try-names NAME...",
		Short: "Print why the cluster's CA may not certify an API server for these names, or nothing, for bootstrap apply",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, names []string) error {
			node, err := nodestate.NodeFile("").Read()
			if err != nil {
				return err
			}
			if err = credentials.Permits("", node, names, time.Now()); err != nil && !errors.Is(err, credentials.ErrNoAuthority) {
				_, err = fmt.Fprintln(command.OutOrStdout(), err)
			}
			return err
		},
	}
}
