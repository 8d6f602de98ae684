package selfhost

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io/fs"
	"net/netip"
	"time"

	"keelson.dev/keelson/internal/entrance"
	"keelson.dev/keelson/internal/host"
	"keelson.dev/keelson/internal/wake"
)

const handOverLimit = 15 * time.Second

// findEntrance takes a worker to the endpoint, if the cluster asks for that and the endpoint answers.
// Otherwise it joins at the servers' own addresses, and its checkpointer moves it later.
func (j *joiner) findEntrance(ctx context.Context) {
	wanted := j.cluster.Info.WorkersEndpoint()
	if wanted == "" || len(j.asked) > 0 || j.claimed && j.node.IsServer() {
		return
	}
	trust := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1", MinVersion: tls.VersionTLS12}
	trust.RootCAs.AddCert(j.cluster.CA)
	follower := entrance.Follower{
		Resolve: entrance.Resolver{}.Resolve,
		Answers: func(ctx context.Context, addresses []string) error { return entrance.AnyAnswers(ctx, trust, addresses) },
	}
	for began := time.Now(); ; {
		var err error
		if j.entrance, err = follower.Try(ctx, wanted, nil); err == nil {
			j.progress.Note("the node reaches the API through " + wanted)
			return
		}
		// Where the search has just come through it, this is a hand-over, and there may be no other way.
		if j.cluster.Address != wanted || time.Since(began) >= handOverLimit || !wake.Pause(ctx, apiPace) {
			j.progress.Note(err.Error() + "; the node uses the servers' own addresses until that changes")
			return
		}
	}
}

// installEntrance makes no file on a node that has never been sent to an endpoint.
func (j *joiner) installEntrance() error {
	file := entrance.File(root)
	if _, err := file.Read(); errors.Is(err, fs.ErrNotExist) && j.entrance.Endpoint == "" {
		return nil
	}
	return file.Write(j.entrance)
}

// toward returns the address whose route gives the node its own. The servers must reach its kubelet, so theirs come first.
func (j *joiner) toward() netip.Addr {
	server := serverToReach(j.cluster.Address, j.cluster.Servers)
	if _, err := host.ChooseAddressToward(server); err == nil {
		return server
	}
	for _, address := range j.entrance.Addresses {
		if at, err := netip.ParseAddrPort(address); err == nil && at.Addr().Is6() == server.Is6() {
			return at.Addr()
		}
	}
	return server
}
