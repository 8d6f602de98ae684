package discovery

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"keelson.dev/keelson/internal/wake"
)

const (
	// lookupLimit lets the resolver get past a name server that is down.
	lookupLimit = 12 * time.Second
	// lookupPace spares the name server a whole scaling group that waits.
	lookupPace = 2 * time.Second
)

// visit tries all of a name's addresses at once. A dialer would take them in turn, and spend its time on the dead.
func (s Search) visit(ctx, patient context.Context, address string) (*Cluster, error) {
	targets, err := s.resolve(ctx, patient, address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	found, errs := make([]*Cluster, len(targets)), make([]error, len(targets))
	var visitors sync.WaitGroup
	for i, target := range targets {
		visitors.Go(func() {
			if found[i], errs[i] = s.persist(ctx, target); errs[i] == nil {
				found[i].Address = address
				cancel()
			}
		})
	}
	visitors.Wait()
	if i := slices.Index(errs, nil); i >= 0 {
		return found[i], nil
	}
	// A server's answer says more than another's silence.
	return nil, errs[max(0, slices.IndexFunc(errs, func(err error) bool { return !isSilence(err) }))]
}

// resolve returns at least one ip:port. With AwaitsNames it waits for records while patient is live.
func (s Search) resolve(ctx, patient context.Context, address string) (targets []string, _ error) {
	host, port, err := net.SplitHostPort(address)
	if _, notIP := netip.ParseAddr(host); err != nil || notIP == nil {
		return []string{address}, nil
	}
	var last *failure
	for {
		lookup, cancel := context.WithTimeout(ctx, lookupLimit)
		// It gets a moment more, since the name may lead to the right cluster where another address does not.
		stop := context.AfterFunc(patient, func() { wake.Pause(lookup, lookupPace); cancel() })
		found, err := s.resolver.LookupNetIP(lookup, "ip", host)
		stop()
		cancel()
		for _, ip := range found {
			targets = append(targets, net.JoinHostPort(ip.Unmap().String(), port))
		}
		if len(targets) > 0 {
			return targets, nil
		}
		if last == nil || patient.Err() == nil {
			last = unresolved(err)
		}
		if s.AwaitsNames && s.Waiting != nil && patient.Err() == nil {
			s.Waiting("waiting for " + address + " to resolve: " + last.cause)
		}
		if !s.AwaitsNames || !wake.Pause(patient, lookupPace) {
			return nil, last
		}
	}
}
