package discovery

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keelson.dev/keelson/internal/token"
)

// How long each kind of failure is given to pass.
const (
	// answerLimit outlasts a hand-over of the API server, and bounds each question.
	answerLimit = 5 * time.Second
	// cacheLimit is for a token that is too new for an API server's cache.
	cacheLimit = 3 * time.Second
	// unwellLimit outlasts an election in etcd.
	unwellLimit = 15 * time.Second
	// publishLimit is for the controller of a cluster that has only just started.
	publishLimit = 90 * time.Second
)

const (
	checkAddress = "check the address, and that a firewall lets this machine reach it; on a master, run: bootstrap status"
	checkName    = "check the name, and make its DNS records if it is the cluster's api.endpoint"
	seeStatus    = "on a master, run: bootstrap status"
	newToken     = "on a master, make a new token: bootstrap token create"
)

// failure is why one address does not lead to the cluster.
type failure struct {
	cause, remedy string
	// patience is for how long, from the first try, it is worth trying again.
	patience time.Duration
	// silent means that nothing answered.
	silent bool
}

func (f *failure) Error() string { return f.cause + "\n  " + f.remedy }

func isSilence(err error) bool {
	f, explained := errors.AsType[*failure](err)
	return explained && f.silent
}

func unresolved(err error) *failure {
	cause := "no name server answers for it"
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound {
		cause = "it has no DNS records"
	}
	return &failure{cause: cause, remedy: checkName, silent: true}
}

func unreachable(err error) *failure {
	cause := "it cannot be reached: " + err.Error()
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		cause = fmt.Sprintf("it does not answer within %s", answerLimit)
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		cause = "nothing is listening there: connection refused"
	}
	return &failure{cause: cause, remedy: checkAddress, patience: answerLimit, silent: true}
}

func wrongCA(evidence string) *failure {
	return &failure{
		cause:  "wrong CA: " + evidence + "; no secret was sent to it",
		remedy: "if that is the cluster that you mean, get the whole command from one of its masters: bootstrap token create",
	}
}

func skewed(ahead time.Duration, ours time.Time) *failure {
	side := "behind"
	if ahead < 0 {
		side = "ahead of"
	}
	return &failure{
		cause: fmt.Sprintf("this machine's clock is %s %s the cluster's: it is %s here, and %s there",
			ahead.Abs().Round(time.Second), side, ours.UTC().Format(time.RFC3339), ours.Add(ahead).UTC().Format(time.RFC3339)),
		remedy: "set the clock that is wrong: timedatectl set-ntp true",
	}
}

func expired(t *token.Token) *failure {
	return &failure{cause: fmt.Sprintf("the token %s expired at %s", t.ID, t.Expires.Format(time.RFC3339)), remedy: renew(t)}
}

func renew(t *token.Token) string {
	if t.Role == token.Worker {
		return newToken
	}
	return newToken + " --role " + string(t.Role)
}

// unread explains why a verified server did not give a ConfigMap.
func unread(name string, t *token.Token, err error) *failure {
	switch {
	case apierrors.IsUnauthorized(err) && t != nil:
		return &failure{cause: fmt.Sprintf("the cluster does not accept the token %s: it was deleted, or is wrong", t.ID), remedy: renew(t), patience: cacheLimit}
	case apierrors.IsUnauthorized(err):
		return &failure{cause: "the cluster does not accept this node's certificate", remedy: "to begin afresh: bootstrap reset", patience: cacheLimit}
	case apierrors.IsForbidden(err):
		// An API server that is starting refuses everybody until it has read the rules.
		return &failure{cause: err.Error(), remedy: seeStatus, patience: answerLimit}
	case apierrors.IsNotFound(err):
		return &failure{cause: fmt.Sprintf("keelson-controller has not published ConfigMap %s", name), remedy: seeStatus, patience: publishLimit}
	}
	return &failure{cause: "the API server is not well: " + err.Error(), remedy: seeStatus, patience: unwellLimit}
}

// summary gives each cause once, with the addresses that it holds for, and then each remedy once.
func summary(addresses []string, errs []error) error {
	var causes, remedies []string
	at := map[string][]string{}
	for i, err := range errs {
		cause := err.Error()
		if f, ok := errors.AsType[*failure](err); ok {
			if cause = f.cause; !slices.Contains(remedies, f.remedy) {
				remedies = append(remedies, f.remedy)
			}
		}
		if at[cause] == nil {
			causes = append(causes, cause)
		}
		at[cause] = append(at[cause], addresses[i])
	}
	for i, cause := range causes {
		causes[i] = strings.Join(at[cause], ", ") + ": " + cause
	}
	return errors.New(strings.Join(append(causes, remedies...), "\n  "))
}
