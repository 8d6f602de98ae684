package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/lull"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/probe"
	"keelson.dev/keelson/internal/wake"
)

const (
	peerTimeout  = 500 * time.Millisecond
	leaveTimeout = 3 * time.Second
	// drainTime lets the API servers finish their requests and move to another member.
	drainTime = time.Second
)

// withPeers adds to etcd's profile what a member of several needs.
func withPeers(root layout.Root, name component.Name, profile Profile) Profile {
	dir := root.Path(layout.PKI, "etcd")
	m := member{root: root, name: name, Etcd: name.Etcd(), url: fmt.Sprintf("https://127.0.0.1:%d", name.Etcd().ClientPort), client: probe.NewClient(probe.Trust{
		CA: dir + "/ca.crt", Client: dir + "/healthcheck-client.crt", Key: dir + "/healthcheck-client.key", ServerName: "127.0.0.1",
	})}
	ready, live := profile.Ready, profile.Live
	// A learner that answers counts as ready: it may take minutes to catch up, and gets its vote only afterwards.
	profile.Ready = func(ctx context.Context) error {
		if m.isLearner(ctx) {
			return live(ctx)
		}
		return ready(ctx)
	}
	profile.Peers, profile.Paused, profile.Leave = m.quorumListens, m.defragmenting, m.leave
	return profile
}

// member is this node's etcd. It is asked through its JSON gateway, since baton links no gRPC.
type member struct {
	layout.Etcd
	name   component.Name
	root   layout.Root
	url    string
	client probe.Client
}

func (m member) isLearner(ctx context.Context) bool {
	err := m.client.Check(ctx, fmt.Sprintf("http://127.0.0.1:%d/readyz/non_learner", m.MetricsPort))
	status, answered := errors.AsType[*probe.StatusError](err)
	return answered && status.Code == http.StatusServiceUnavailable
}

// otherVoters returns their addresses, from the proxy's list.
func (m member) otherVoters() []netip.Addr {
	node, _ := nodestate.NodeFile(m.root).Read()
	endpoints, _ := nodestate.EndpointsFile(m.root).Read()
	var others []netip.Addr
	for _, endpoint := range endpoints.Voters(m.name) {
		if address, err := netip.ParseAddrPort(endpoint); err == nil && address.Addr() != node.Address {
			others = append(others, address.Addr())
		}
	}
	return others
}

func (m member) quorumListens(ctx context.Context) error {
	others := m.otherVoters()
	var listening atomic.Int32
	var dials sync.WaitGroup
	for _, address := range others {
		dials.Go(func() {
			if listens(ctx, address, m.PeerPort) {
				listening.Add(1)
			}
		})
	}
	dials.Wait()
	if voters, up := len(others)+1, int(listening.Load())+1; up <= voters/2 {
		return fmt.Errorf("its peers: %d of %d voters are up", up, voters)
	}
	return nil
}

// leave moves the leadership away, which etcd itself does only after its clients have gone, and then lets them go.
func (m member) leave(ctx context.Context, terminate func()) error {
	if len(m.otherVoters()) == 0 {
		return nil
	}
	node, err := nodestate.NodeFile(m.root).Read()
	if err != nil {
		return err
	}
	moving, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	if err = m.moveLeader(moving); err != nil {
		err = fmt.Errorf("cannot move etcd's leadership, which may cost an election: %w", err)
	}
	m.client.CloseIdleConnections()
	terminate()
	// etcd closes its listeners one after another, a second or more apart. Only then does it tell their clients to go.
	closing, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	for listens(closing, node.Address, m.ClientPort) && wake.Pause(closing, 100*time.Millisecond) {
	}
	wake.Pause(ctx, drainTime)
	return err
}

func listens(ctx context.Context, address netip.Addr, port uint16) bool {
	return probe.Dial(ctx, netip.AddrPortFrom(address, port).String(), peerTimeout) == nil
}

type memberStatus struct {
	Header struct {
		Member string `json:"member_id"`
	} `json:"header"`
	Leader  string `json:"leader"`
	Learner bool   `json:"isLearner"`
}

func (m member) status(ctx context.Context, url string) (status memberStatus, err error) {
	body, err := m.client.Call(ctx, http.MethodPost, url+"/v3/maintenance/status", strings.NewReader("{}"))
	if err == nil {
		err = json.Unmarshal(body, &status)
	}
	return status, err
}

func (m member) moveLeader(ctx context.Context) error {
	own, err := m.status(ctx, m.url)
	if err != nil || own.Leader != own.Header.Member {
		return err
	}
	var others []string
	for _, address := range m.otherVoters() {
		others = append(others, "https://"+netip.AddrPortFrom(address, m.ClientPort).String())
	}
	heir, err := m.firstFollower(ctx, own.Leader, others)
	if err != nil {
		return err
	}
	return lull.Around(ctx, m.client, m.url, func() error {
		request := fmt.Sprintf(`{"targetID":%q}`, heir)
		_, err := m.client.Call(ctx, http.MethodPost, m.url+"/v3/maintenance/transfer-leadership", strings.NewReader(request))
		return err
	})
}

// firstFollower asks all at once, so that a dead member takes none of the time that a busy one needs.
func (m member) firstFollower(ctx context.Context, leader string, urls []string) (id string, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan memberStatus, len(urls))
	for _, url := range urls {
		go func() {
			status, _ := m.status(ctx, url)
			answers <- status
		}()
	}
	for range urls {
		if other := <-answers; other.Leader == leader && !other.Learner {
			return other.Header.Member, nil
		}
	}
	return "", errors.New("no other voter answers")
}
