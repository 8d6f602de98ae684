package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	corev1listers "k8s.io/client-go/listers/core/v1"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/etcd"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/lull"
	"keelson.dev/keelson/internal/membership"
	"keelson.dev/keelson/internal/probe"
	"keelson.dev/keelson/internal/wake"
)

const (
	// Passes are at least passGap apart, which lets the caches see the last write.
	passGap   = 25 * time.Millisecond
	busyPause = 150 * time.Millisecond
	// slowPause is for a wait that has lasted busyFor, and for refusals.
	slowPause = time.Second
	busyFor   = time.Minute
	idlePause = 5 * time.Second
	// passLimit bounds the age of an observation that is acted on, even if this process is frozen in between.
	passLimit = 10 * time.Second
	// failingFor is how long a step may fail unreported. etcd refuses changes for seconds after the last one.
	failingFor = 30 * time.Second
)

// Members keeps the servers and etcd's members in step with the nodes' labels and records.
type Members struct {
	Root    layout.Root
	Client  kubernetes.Interface
	Nodes   corev1listers.NodeLister
	Records corev1listers.ConfigMapNamespaceLister
	Info    func() (admission.Info, bool)
	Changed wake.Signal
}

// etcdAdmin is what the loop needs of an etcd.Admin.
type etcdAdmin interface {
	Survey(ctx context.Context, endpoints []string) ([]etcd.Member, error)
	AddLearner(ctx context.Context, peer netip.AddrPort) error
	Promote(ctx context.Context, id uint64) error
	Remove(ctx context.Context, id uint64) error
	Readdress(ctx context.Context, id uint64, peer netip.AddrPort) error
	MoveLeader(ctx context.Context, to uint64) error
	Prime(ctx context.Context) error
}

// lulling moves the leadership without dropping a write.
type lulling struct {
	*etcd.Admin
	gateway probe.Client
}

func (l lulling) MoveLeader(ctx context.Context, to uint64) error {
	return lull.Around(ctx, l.gateway, "https://"+l.Leader(), func() error { return l.Admin.MoveLeader(ctx, to) })
}

// steward is the loop. It remembers only how long things have been so, and a new leader waits those times afresh.
type steward struct {
	Members
	etcd, events etcdAdmin
	servesAPI    func(context.Context, netip.Addr) bool
	seal         func(nodeKey []byte) ([]byte, error)
	now          func() time.Time
	// idle, unless nil, is work that must not overlap a change of members.
	idle func(context.Context, observation)

	// facts times what is observed, and notices what is refused or failing.
	facts, notices stopwatch
	// failed holds each node's last step, if that failed. Those in deferred have been tried in this round.
	failed   map[string]failure
	deferred map[string]bool
	// told holds the notices that have become Events.
	told     map[string]bool
	lastStep time.Time
	trouble  complaint
}

type failure struct {
	why string
	err error
}

// Run observes, asks membership.Next and makes that one change, until ctx ends. The caches must be synced.
func (m Members) Run(ctx context.Context) {
	admin := etcd.NewAdmin(probe.Etcd(m.Root, component.Controller).Config)
	defer admin.Close()
	api := probe.NewClient(probe.API(m.Root, component.Controller))
	defer api.CloseIdleConnections()
	s := m.steward()
	gateway := probe.NewClient(probe.Etcd(m.Root, component.Controller))
	defer gateway.CloseIdleConnections()
	events := etcd.NewAdmin(probe.Etcd(m.Root, component.Controller).Config)
	defer events.Close()
	s.etcd, s.events = lulling{admin, gateway}, events
	s.servesAPI = readinessBy(api)
	defragmenter := m.defragmenter()
	defer defragmenter.close()
	s.idle = defragmenter.pass
	for {
		pause := s.pass(ctx)
		nodes, _ := m.Nodes.List(labels.Everything()) // a cache does not fail
		if !wake.Pause(ctx, passGap+restAfter(len(nodes))) || !m.Changed.Wait(ctx, pause) {
			return
		}
	}
}

// readinessBy returns a probe of the API server at an address.
func readinessBy(api probe.Client) func(context.Context, netip.Addr) bool {
	return func(ctx context.Context, address netip.Addr) bool {
		return api.Check(ctx, "https://"+netip.AddrPortFrom(address, layout.APIPort).String()+layout.APIReady) == nil
	}
}

func (m Members) steward() *steward {
	return &steward{
		Members: m, now: time.Now, lastStep: time.Now(), trouble: complaint{what: "cannot observe the servers"},
		seal:   func(key []byte) ([]byte, error) { return credentials.Seal(m.Root, key) },
		failed: map[string]failure{}, deferred: map[string]bool{},
	}
}

// pass makes at most one change, and returns how long the next pass can wait.
func (s *steward) pass(leading context.Context) time.Duration {
	ctx, cancel := context.WithTimeout(leading, passLimit)
	defer cancel()
	info, known := s.Info()
	if !known {
		return slowPause
	}
	seen, err := s.observe(ctx, info)
	if s.trouble.about(leading, errors.Join(err, seen.etcdErr)); err != nil {
		return slowPause
	}
	step, pending := membership.Next(seen.Cluster)
	if step.Action != membership.Wait {
		s.attempt(ctx, seen, step)
		return 0
	}
	clear(s.deferred)
	s.tell(ctx, seen, pending)
	switch {
	case len(pending) == 0 && seen.etcdErr == nil:
		if s.idle != nil {
			s.idle(leading, seen)
		}
		s.lastStep = s.now()
		return idlePause
	case s.now().Sub(s.lastStep) < busyFor && seen.etcdErr == nil:
		return busyPause
	}
	return slowPause
}

func (s *steward) attempt(ctx context.Context, seen observation, step membership.Step) {
	err := s.take(ctx, seen, step)
	if err == nil {
		slog.Info(step.Why)
		delete(s.failed, step.Subject())
		s.lastStep = s.now()
		return
	}
	s.deferred[step.Subject()] = true
	if errors.Is(err, errOutdated) || apierrors.IsConflict(err) {
		return
	}
	if last := s.failed[step.Subject()]; last.why != step.Why || last.err.Error() != err.Error() {
		slog.Warn("will try again", "step", step.Why, "error", err)
	}
	s.failed[step.Subject()] = failure{step.Why, err}
}

// tell leaves one Event for each refusal that has lasted, and for each step that keeps failing.
func (s *steward) tell(ctx context.Context, seen observation, pending []membership.Refusal) {
	s.notices.lap(s.now())
	told, failing := map[string]bool{}, map[string]failure{}
	for _, refusal := range pending {
		reason, patience := "RoleRefused", membership.SettleTime
		// Later lines hold durations, which change.
		fact, _, _ := strings.Cut(refusal.Reason, "\n")
		for subject, last := range s.failed {
			if last.why != refusal.Reason {
				continue
			}
			failing[subject] = last
			reason, patience = "RoleStalled", failingFor
			refusal.Reason = fmt.Sprintf("%s keeps failing\n  %v", last.why, last.err)
			refusal.Remedy = fmt.Sprintf("kubectl -n %s logs -l %s=%s", component.Namespace, component.Label, component.Controller)
		}
		key := fact + "\n" + refusal.Remedy
		if refusal.Remedy == "" || s.notices.since(key) < patience {
			continue
		}
		if told[key] = s.told[key]; !told[key] {
			err := s.warn(ctx, seen.nodes[refusal.Node], key, reason, refusal.Error())
			if told[key] = err == nil; told[key] {
				slog.Warn(refusal.Reason, "remedy", refusal.Remedy)
			}
		}
	}
	s.told, s.failed = told, failing
}

// warn names the Event after what it says, so that another leader makes no second one.
func (s *steward) warn(ctx context.Context, node *corev1.Node, key, reason, message string) error {
	if node == nil {
		return nil
	}
	return notice{about: nodeReference(node), prefix: string(component.Controller), key: string(node.UID) + key, reason: reason, message: message}.leave(ctx, s.Client, s.now())
}
