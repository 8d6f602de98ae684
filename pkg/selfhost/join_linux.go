package selfhost

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/discovery"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/entrance"
	"keelson.dev/keelson/internal/kubelet"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/outbound"
	"keelson.dev/keelson/internal/preflight"
	"keelson.dev/keelson/internal/role"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/token"
)

// joiner is one run of Join.
type joiner struct {
	*operation
	options NodeOptions
	// search loses its token if the node goes on with its own certificate instead.
	search  discovery.Search
	cluster *discovery.Cluster
	// asked holds the token's role, unless that is worker.
	asked  []roster.Role
	answer *admission.Answer
	// entrance is the zero value unless the node goes through the endpoint.
	entrance entrance.State
	outbound outbound.Settings
}

// Join makes this machine a node of a running cluster, and returns nil only when the node does its role.
// It never founds a cluster and destroys nothing, and a run that failed or was cut short is finished by another.
// On a machine that has joined, it points the node at the cluster that it finds at the addresses.
func Join(ctx context.Context, options JoinOptions) (Result, error) {
	j, end, err := beginJoin(ctx, options)
	if err != nil {
		return Result{}, err
	}
	defer end()
	err = j.runSteps(ctx, []step{
		{"Find the cluster and check the host", j.check},
		{"Ask to be admitted", j.admit},
		{"Install the node's keys and settings", j.install},
		{"Load the images", j.loadImages},
		{"Register the node", j.register},
		{"Hand over to the DaemonSets", j.leaveStandIn},
		{"Take the node's role", func(ctx context.Context) error { return j.takeRole(ctx, j.asked, j.cluster.Info) }},
		{"Verify the node", func(ctx context.Context) error { return j.verifyJoined(ctx, j.cluster.Info) }},
	})
	return j.result, err
}

// CheckJoin finds the cluster as Join would, and returns every finding about this host. It changes nothing.
func CheckJoin(ctx context.Context, options JoinOptions) ([]preflight.Finding, error) {
	options.DryRun = true
	j, end, err := beginJoin(ctx, options)
	if err != nil {
		return nil, err
	}
	defer end()
	return j.survey(ctx)
}

func beginJoin(ctx context.Context, options JoinOptions) (j *joiner, end func(), err error) {
	j = &joiner{options: options.Node}
	if j.search.Addresses, err = discovery.ParseAddresses(options.Addresses); err != nil {
		return nil, nil, &InputError{err}
	}
	j.search.AwaitsNames = !options.DryRun
	if options.Token != "" {
		t, err := token.Parse(options.Token)
		if err != nil {
			return nil, nil, err
		}
		j.search.Token, j.search.Fingerprint = &t, t.Cluster
		if t.Role != token.Worker {
			j.asked = []roster.Role{t.Role.Server()}
		}
	}
	j.operation, end, err = begin(ctx, options.Progress, options.Timeout, options.DryRun)
	return j, end, err
}

// install claims the machine first, so that whatever follows is known to be this cluster's.
func (j *joiner) install(ctx context.Context) error {
	if err := j.claim(); err != nil {
		return err
	}
	file := nodestate.EndpointsFile(root)
	current, _ := file.Read() // a new node has none
	if err := file.Write(role.Endpoints(j.node, j.cluster.Servers, current)); err != nil {
		return err
	}
	if err := j.installEntrance(); err != nil {
		return err
	}
	if !j.node.IsServer() {
		if err := credentials.InstallTrust(root, j.cluster.CA); err != nil {
			return err
		}
		// A repeated join leaves sound certificates alone.
		if now := time.Now(); j.answer != nil && (credentials.ServingIsDue(root, j.node, now) || len(credentials.Check(root, j.node, now)) > 0) {
			if err := credentials.InstallAnswer(root, j.node, *j.answer); err != nil {
				return err
			}
		}
	}
	if _, err := credentials.Ensure(root, j.node, time.Now()); err != nil {
		return err
	}
	if err := j.installOutbound(ctx, j.outbound); err != nil {
		return err
	}
	return preflight.Prepare(ctx, j.facts, j.want)
}

func (j *joiner) register(ctx context.Context) error {
	if err := j.awaitServing(ctx, standingIn()...); err != nil {
		return err
	}
	if err := j.connect(layout.KubeletKubeconfig); err != nil {
		return err
	}
	info := j.cluster.Info
	// Any node may be promoted, so each is told of all the boot path's images.
	bootImages := imagesOf(info, func(name component.Name) bool { return name.OnBootPath() && name != component.Checkpointer })
	if err := j.installKubelet(ctx, kubelet.Settings{
		CloudProvider: info.CloudProvider, ClusterDNS: []netip.Addr{info.DNSAddress}, BootImages: bootImages, User: info.Kubelet,
	}); err != nil {
		return err
	}
	// A kubelet registers only as it starts, and the Node of one that has run before may have been deleted since.
	mayBeDeleted := j.claimed
	return j.await(ctx, 2*boardPace, func() (string, error) {
		_, err := j.ownNode(ctx)
		if err == nil {
			return "", nil
		}
		if apierrors.IsNotFound(err) && mayBeDeleted {
			mayBeDeleted = false
			return unregistered(err), j.registerAgain(ctx)
		}
		return unregistered(err), nil
	})
}

func (j *joiner) registerAgain(ctx context.Context) error {
	// The controller refuses a node that has been removed, which only a token brings back.
	if j.answer == nil {
		if _, err := j.ask(ctx, j.ownClient); err != nil {
			return err
		}
	}
	return restartKubelet(ctx)
}

// standingIn returns the components for which this process stands in, until the node has its own.
func standingIn() []component.Name {
	return slices.DeleteFunc([]component.Name{component.Proxy}, handedOver)
}

// leaveStandIn waits for a worker's components only. A role's may be arriving meanwhile.
func (j *joiner) leaveStandIn(ctx context.Context) error {
	if err := j.handOverSome(ctx, nodestate.WorkerComponents()); err != nil {
		return err
	}
	j.dismiss()
	j.standIns.Wait()
	return durable.Remove(layout.Downloads)
}

var errNoToken = errors.New("this machine has not been admitted to a cluster, so it needs --token\n  on a master, get the whole command: bootstrap token create")
