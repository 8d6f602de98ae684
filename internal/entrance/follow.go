package entrance

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// linger is how long an address outlives its record. Dropping one cuts its connections,
// and some name servers give another few of a name's records in each answer.
const linger = time.Minute

// Follower takes a worker from one State to the next. It never gives up a way to the API for one that does not answer.
type Follower struct {
	Resolve func(ctx context.Context, endpoint string) ([]string, error)
	// Answers returns nil if the API answers at one of the addresses.
	Answers func(ctx context.Context, addresses []string) error

	// missed holds since when each address in use has been without a record.
	missed map[string]time.Time
}

// Next returns the state to have now. An empty wanted asks for the servers' own addresses, which are direct.
func (f *Follower) Next(ctx context.Context, current State, wanted string, direct []string, now time.Time) State {
	var problem string
	if wanted != current.Endpoint {
		next, err := f.Try(ctx, wanted, direct)
		if err == nil {
			f.missed = nil
			return next
		}
		problem = err.Error()
	}
	return State{Endpoint: current.Endpoint, Addresses: f.refresh(ctx, current, now), Problem: problem}
}

// Try returns the state in which a worker goes the wanted way, if the API answers there.
func (f *Follower) Try(ctx context.Context, wanted string, direct []string) (State, error) {
	if wanted == "" {
		if err := f.Answers(ctx, direct); err != nil {
			return State{}, fmt.Errorf("no API server answers at its own address: %w", err)
		}
		return State{}, nil
	}
	addresses, err := f.Resolve(ctx, wanted)
	if err == nil {
		err = f.Answers(ctx, addresses)
	}
	if err != nil {
		return State{}, fmt.Errorf("the endpoint %s is of no use yet: %w", wanted, err)
	}
	return State{Endpoint: wanted, Addresses: addresses}, nil
}

// refresh follows the records of the endpoint in use, and outlasts their loss.
func (f *Follower) refresh(ctx context.Context, current State, now time.Time) []string {
	if current.Endpoint == "" {
		return nil
	}
	found, err := f.Resolve(ctx, current.Endpoint)
	if err != nil {
		return current.Addresses
	}
	next, missed := slices.Clone(found), map[string]time.Time{}
	for _, address := range current.Addresses {
		if !slices.Contains(found, address) {
			missed[address] = now
		}
	}
	for address := range missed {
		if since, known := f.missed[address]; known {
			missed[address] = since
		}
		if now.Sub(missed[address]) < linger {
			next = append(next, address)
		}
	}
	f.missed = missed
	if slices.Sort(next); !slices.Equal(next, current.Addresses) && f.Answers(ctx, found) != nil {
		return current.Addresses
	}
	return next
}
