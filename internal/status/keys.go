package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/keyring"
)

// Lockout is why a worker gave no report although its kubelet runs: the two no longer trust each other.
type Lockout struct {
	// Expired says that the kubelet shows an expired certificate. Otherwise it cannot ask the API who is calling.
	Expired  bool
	Evidence string
}

func (l *Lockout) Error() string {
	if l.Expired {
		return "its kubelet's certificate has expired: " + l.Evidence
	}
	return "its kubelet cannot use the API, as when its certificate has expired: " + l.Evidence
}

// Problem gives the way back.
func (l *Lockout) Problem(node string) Problem {
	return Problem{
		Node: node, Component: "kubelet", Remedy: inspect.ReadmitCommand(node),
		Message: l.Error() + "; if that lasts for two minutes, " + inspect.Readmit,
	}
}

// addEnding warns only once of a certificate that all nodes have.
func (s *Status) addEnding(report inspect.Report) {
	var late []string
	for _, c := range report.Ending {
		if c.RenewedBy != credentials.ByNobody {
			late = append(late, c.Name)
			continue
		}
		warning := Problem{Message: EndOf(c), Remedy: "bootstrap certs check"}
		if !slices.ContainsFunc(s.Warnings, func(other Problem) bool { return other.Message == warning.Message }) {
			s.Warnings = append(s.Warnings, warning)
		}
	}
	if len(late) > 0 {
		s.Warnings = append(s.Warnings, Problem{
			Node: report.Node, Message: "these certificates should have been renewed by now: " + strings.Join(late, ", "), Remedy: "bootstrap certs renew " + report.Node,
		})
	}
}

// EndOf says when a certificate that nobody renews expires.
func EndOf(c credentials.Certificate) string {
	kind := "certificate"
	if c.Authority {
		kind = "authority"
	}
	return fmt.Sprintf("the %s %q of %s is valid until %s, and Keelson cannot renew it", kind, c.Subject, c.Name, c.NotAfter.UTC().Format(time.RFC3339))
}

func (c Cluster) rotationWarnings() []Problem {
	var servers []keyring.Server
	for _, server := range c.Servers {
		if answer := c.Answers[server.Name]; answer.Err == nil && answer.Report.Encryption != nil {
			servers = append(servers, keyring.Server{File: *answer.Report.Encryption})
		}
	}
	if len(servers) == 0 {
		return nil
	}
	if _, unfinished := keyring.Goal(servers); !unfinished {
		return nil
	}
	return []Problem{{Message: "a rotation of the key for Secrets has begun, and is not finished; unless it still runs, finish it", Remedy: "bootstrap secrets rotate-key"}}
}
