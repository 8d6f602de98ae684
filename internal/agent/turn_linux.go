package agent

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/probe"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/turn"
)

const (
	turnPace = 500 * time.Millisecond
	// turnMemory is how soon a record that was edited or deleted is put right.
	turnMemory = 30 * time.Second
	// grantDelay is how long a turn is kept for a grant that is on record, and has yet to be given.
	grantDelay = 30 * time.Second
)

// turnState is what one keeper remembers of the cluster's record. The zero value knows nothing.
type turnState struct {
	// finished says that the record gives this keeper no turn, and has failed as its failure, as of checkedAt.
	finished  bool
	failed    string
	checkedAt time.Time
	// waitingFor is the answer that was given at askedAt.
	askedAt    time.Time
	waitingFor string
	// recordedAt is when a first grant was recorded, until it is given.
	recordedAt time.Time
}

// took notes a step that was taken in this keeper's turn.
func (t *turnState) took(step checkpoint.Step, now time.Time) {
	if t.recordedAt = (time.Time{}); step.Action == checkpoint.Record {
		t.recordedAt = now
	}
}

// awaitsGrant reports whether the turn is between its two writes, when the board shows nothing of it. If it ended then, another
// master would try the revision, and this one would have it as a last resort although it had failed there.
func (t *turnState) awaitsGrant(ledger baton.Ledger, now time.Time) bool {
	return ledger.Granted && now.Sub(t.recordedAt) < grantDelay
}

// sharesTurns goes by the lists on disk as well, so that a missing roster does not pass for a single master.
func (k *keeper) sharesTurns() bool {
	if !checkpoint.CarriesAPI(k.name) {
		return false
	}
	node, err := nodestate.NodeFile(k.root).Read()
	if err != nil || !node.IsServer() {
		return false
	}
	endpoints, _ := nodestate.EndpointsFile(k.root).Read()
	return len(k.listedServers()) > 1 || len(endpoints.API) > 1 || len(endpoints.Etcd) > 1
}

// awaitTurn returns the step if it may be taken now, and otherwise one that waits.
func (k *keeper) awaitTurn(ctx context.Context, o checkpoint.Observed, step checkpoint.Step) checkpoint.Step {
	// A new master disturbs nobody, but must not begin with a revision that has failed on another.
	first := o.Ledger.Proven == "" && (step.Action == checkpoint.Grant || step.Ledger.Granted && !o.Ledger.Granted)
	if !step.TakesTurn && !first || !k.sharesTurns() {
		return step
	}
	if k.turn.waitingFor == "" || time.Since(k.turn.askedAt) >= turnPace {
		k.turn.waitingFor, k.turn.askedAt = k.takeTurn(ctx, o), time.Now()
	}
	if k.turn.waitingFor != "" {
		return checkpoint.Step{Why: k.turn.waitingFor}
	}
	if step.TakesTurn {
		k.turn.took(step, time.Now())
	}
	return step
}

func (k *keeper) takeTurn(ctx context.Context, o checkpoint.Observed) (waitingFor string) {
	servers := k.listedServers()
	if len(servers) == 0 {
		return "the list of servers"
	}
	wanted := turn.Turn{Node: k.node, Component: k.name, Revision: o.Parent.Revision}
	err := k.editTurns(ctx, func(ctx context.Context, record turn.Record) turn.Record {
		if o.Ledger.Proven == "" {
			waitingFor = record.Bars(wanted, servers)
			return record
		}
		var taken turn.Record
		taken, waitingFor = record.Take(wanted, wanted.Revision == o.Ledger.Proven, servers)
		// The others are asked after the record was read, so one that changes hands meanwhile makes the update fail.
		if waitingFor == "" && o.Holder().Phase == baton.Ready {
			waitingFor = k.othersAreReady(ctx, servers)
		}
		if waitingFor != "" {
			return record
		}
		k.turn.finished = false
		return taken
	})
	if err != nil {
		return "its turn: " + err.Error()
	}
	return waitingFor
}

// finishTurn ends the turn once its verdict is in and the component serves again, and says whether that is still to do.
func (k *keeper) finishTurn(ctx context.Context, view baton.View) (open bool) {
	if k.turn.awaitsGrant(view.Ledger, time.Now()) {
		return true
	}
	var failed string
	if f := view.Ledger.Failure; f != nil && view.Ledger.Proven != "" {
		failed = f.Revision
	}
	told := k.turn.finished && k.turn.failed == failed
	if told && time.Since(k.turn.checkedAt) < turnMemory || !k.sharesTurns() {
		return false
	}
	if !checkpoint.Settled(view, k.unservedFor(view)) {
		return !told && view.Ledger.Proven != ""
	}
	err := k.editTurns(ctx, func(_ context.Context, record turn.Record) turn.Record { return record.Finish(k.node, k.name, failed) })
	k.turn.finished, k.turn.failed, k.turn.checkedAt = told || err == nil, failed, time.Now()
	return !k.turn.finished
}

func (k *keeper) editTurns(ctx context.Context, change func(context.Context, turn.Record) turn.Record) error {
	config, err := k.configOf(component.Checkpointer)
	if err != nil {
		return err
	}
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	configMaps := client.ConfigMaps(component.Namespace)
	configMap, err := configMaps.Get(ctx, turn.ConfigMapName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	record, err := turn.Decode(configMap)
	if err != nil {
		return err
	}
	if changed, err := change(ctx, record).EncodeInto(configMap); !changed {
		return err
	}
	_, err = configMaps.Update(ctx, configMap, metav1.UpdateOptions{})
	return err
}

// othersAreReady returns what has to be ready on another server before this one may pause, or "".
func (k *keeper) othersAreReady(ctx context.Context, servers []roster.Server) string {
	api := probe.NewClient(probe.API(k.root, component.Checkpointer))
	defer api.CloseIdleConnections()
	etcd := probe.NewClient(probe.Etcd(k.root, component.Checkpointer))
	defer etcd.CloseIdleConnections()
	ready := func(client probe.Client, s roster.Server, port uint16, path string) bool {
		limited, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		return client.Check(limited, "https://"+netip.AddrPortFrom(s.Address, port).String()+path) == nil
	}
	// A node that uses a load balancer may have no way to the members themselves, and has no member to pause.
	endpoints, _ := nodestate.EndpointsFile(k.root).Read()
	for _, s := range servers {
		switch {
		case s.Name == k.node:
		case s.Member != nil && s.Member.Voter && endpoints.EtcdEndpoint == "" && !ready(etcd, s, layout.EtcdClientPort, "/readyz"):
			return fmt.Sprintf("%s on %s to be ready", component.Etcd, s.Name)
		case s.Phase == roster.Serving && roster.Runs(s.Roles, component.APIServer) && !ready(api, s, layout.APIPort, layout.APIReady):
			return fmt.Sprintf("%s on %s to be ready", component.APIServer, s.Name)
		}
	}
	return ""
}
